//! Runs the kubeconfig's credential plugin. kube would run it three times for each client.

use std::io::IsTerminal;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::json;

use crate::objects::{SignedDuration, Timestamp};
use crate::text::Lines;

/// Token files are rotated in place, so they are read again this often.
const TOKEN_FILE_LIFE: SignedDuration = SignedDuration::from_secs(60);

/// Credentials that can be used as they are.
pub struct Credentials {
    pub user: AuthInfo,
    pub expires: Option<Timestamp>,
    /// Whether asking again could give others.
    pub renewable: bool,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Issued,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Issued {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

pub async fn resolve(configured: &AuthInfo, is_unattended: bool) -> Result<Credentials> {
    let credentials = find(configured, is_unattended).await?;
    // kube panics on a token that cannot be a header.
    if list_tokens(&credentials.user).any(|token| http::HeaderValue::from_str(token).is_err()) {
        bail!("the token has a line break or another control character in it");
    }
    Ok(credentials)
}

fn list_tokens(user: &AuthInfo) -> impl Iterator<Item = &str> {
    let provided = user.auth_provider.iter().flat_map(|provider| &provider.config);
    let provided = provided.filter(|(key, _)| key.ends_with("-token")).map(|(_, token)| token.as_str());
    user.token.iter().map(ExposeSecret::expose_secret).chain(provided)
}

/// Lists the tokens and the password of `user` in each encoding that a server could echo.
pub fn list_secrets(user: &AuthInfo) -> Vec<String> {
    let password = user.password.as_ref().map(ExposeSecret::expose_secret);
    let basic = user.username.as_ref().zip(password).map(|(name, password)| format!("{name}:{password}"));
    let basic = basic.map(|login| BASE64_STANDARD.encode(login));
    let encode = |secret: &str| {
        let json = serde_json::Value::from(secret).to_string();
        let url = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        [secret.to_owned(), json[1..json.len() - 1].to_owned(), url]
    };
    let secrets = list_tokens(user).chain(password).chain(basic.as_deref());
    secrets.flat_map(encode).collect()
}

async fn find(configured: &AuthInfo, is_unattended: bool) -> Result<Credentials> {
    let mut user = configured.clone();
    let plugin = user.exec.take();
    if let Some(path) = user.token_file.take() {
        let token =
            std::fs::read_to_string(&path).with_context(|| format!("cannot read token file {path}"))?;
        user.token = Some(token.trim().into());
        return Ok(Credentials { user, expires: Some(Timestamp::now() + TOKEN_FILE_LIFE), renewable: true });
    }

    let Some(plugin) = plugin.filter(|_| !is_set(&user)) else {
        return Ok(Credentials { user, expires: None, renewable: false });
    };

    let issued = run(&plugin, is_unattended).await?;
    user.token = issued.token.map(Into::into);
    user.client_certificate_data = issued.client_certificate_data.map(|pem| BASE64_STANDARD.encode(pem));
    user.client_key_data = issued.client_key_data.map(|pem| BASE64_STANDARD.encode(pem).into());
    Ok(Credentials { user, expires: issued.expiration_timestamp, renewable: true })
}

/// Whether it has a credential that can be sent as it is.
pub fn is_set(user: &AuthInfo) -> bool {
    user.token.is_some()
        || user.username.is_some()
        || user.client_certificate.is_some()
        || user.client_certificate_data.is_some()
}

async fn run(plugin: &ExecConfig, is_unattended: bool) -> Result<Issued> {
    let program = plugin.command.as_deref().context("the kubeconfig's credential plugin has no command")?;
    let interactive = !is_unattended
        && plugin.interactive_mode != Some(ExecInteractiveMode::Never)
        && std::io::stdin().is_terminal();
    if plugin.interactive_mode == Some(ExecInteractiveMode::Always) && !interactive {
        bail!("credential plugin {program} needs a terminal");
    }
    let mut request = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": interactive}});
    if let Some(cluster) = &plugin.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }

    let variables =
        plugin.env.iter().flatten().filter_map(|variable| variable.get("name").zip(variable.get("value")));
    // `which` also finds the .cmd and .bat wrappers that Windows installs.
    let started = tokio::process::Command::new(which::which(program).unwrap_or(program.into()))
        .args(plugin.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stdout(Stdio::piped())
        .stderr(if is_unattended { Stdio::null() } else { Stdio::inherit() })
        .kill_on_drop(true)
        .spawn();
    let hint = plugin.install_hint.iter().flat_map(|hint| hint.lines());
    let child = started.map_err(|error| {
        hint.fold(Lines::new(format!("cannot run credential plugin {program}: {error}")), Lines::and)
    })?;

    // Its output is a credential, so no error may quote it.
    let output = child.wait_with_output().await?;
    if !output.status.success() {
        bail!("credential plugin {program} failed ({}); log in again and retry", output.status);
    }
    let without_blanks = |ExecCredential { mut status }| {
        for field in [&mut status.token, &mut status.client_certificate_data, &mut status.client_key_data] {
            field.take_if(|it| it.is_empty());
        }
        status
    };
    match serde_json::from_slice(&output.stdout).map(without_blanks) {
        Ok(status) if status.token.is_some() || status.client_key_data.is_some() => Ok(status),
        _ => {
            bail!("credential plugin {program} did not print an ExecCredential with a token or a certificate")
        }
    }
}
