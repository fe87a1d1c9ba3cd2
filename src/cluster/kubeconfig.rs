//! kubectl's connection flags and its rules for loading kubeconfig files.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail};
use clap::builder::{OsStringValueParser, TypedValueParser};
use kube::Config;
use kube::config::{AuthInfo, Cluster, Context, Kubeconfig, KubeconfigError};
use secrecy::ExposeSecret;

use super::{connect, proxy};
use crate::objects::go_duration;

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Connection (as in kubectl)")]
pub struct ConnectionFlags {
    /// The kubeconfig file to use, in place of $KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "PATH", value_parser = OsStringValueParser::new().map(PathBuf::from))]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig cluster to use
    #[arg(long, global = true, value_name = "NAME")]
    pub cluster: Option<String>,
    /// The kubeconfig user to use
    #[arg(long, global = true, value_name = "NAME")]
    pub user: Option<String>,
    /// The address of the API server
    #[arg(short, long, global = true, value_name = "URL")]
    pub server: Option<String>,
    /// A bearer token
    #[arg(long, global = true, hide_short_help = true)]
    pub token: Option<String>,
    /// A user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub as_user: Option<String>,
    /// A group to impersonate (repeatable)
    #[arg(long, global = true, value_name = "GROUP", hide_short_help = true)]
    pub as_group: Vec<String>,
    /// A UID to impersonate
    #[arg(long, global = true, value_name = "UID", hide_short_help = true)]
    pub as_uid: Option<String>,
    /// An extra field of the impersonated user (repeatable)
    #[arg(long, global = true, value_name = "KEY=VALUE", hide_short_help = true)]
    pub as_user_extra: Vec<String>,
    /// A client certificate file
    #[arg(long, global = true, value_name = "PATH", hide_short_help = true)]
    pub client_certificate: Option<String>,
    /// A client key file
    #[arg(long, global = true, value_name = "PATH", hide_short_help = true)]
    pub client_key: Option<String>,
    /// A user name for basic authentication
    #[arg(long, global = true, hide_short_help = true)]
    pub username: Option<String>,
    /// A password for basic authentication
    #[arg(long, global = true, hide_short_help = true)]
    pub password: Option<String>,
    /// The certificate authority's file
    #[arg(long, global = true, value_name = "PATH", hide_short_help = true)]
    pub certificate_authority: Option<String>,
    /// The name to expect in the server's certificate
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    pub tls_server_name: Option<String>,
    /// Do not verify the server's certificate
    #[arg(long, global = true, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_short_help = true, hide_possible_values = true)]
    pub insecure_skip_tls_verify: Option<bool>,
    /// The longest that one request may take, such as 30s
    #[arg(long, global = true, value_name = "TIME", value_parser = duration, hide_short_help = true)]
    pub request_timeout: Option<Duration>,
    /// Do not ask for compressed replies
    #[arg(long, global = true, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_short_help = true, hide_possible_values = true)]
    pub disable_compression: Option<bool>,
    /// For tests: act as if this were the time
    #[arg(long, global = true, value_name = "TIME", hide = true)]
    pub pretend_now: Option<jiff::Timestamp>,
    /// Accepted as kubectl does; nothing is cached
    #[arg(long, global = true, value_name = "PATH", hide = true)]
    pub cache_dir: Option<PathBuf>,
}

/// Reads `90s` or `10m`. A bare number is seconds, as in kubectl.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into()));
    seconds.or_else(|| go_duration(text)).ok_or("expected a time such as 30s, 10m or 1h".into())
}

/// The cluster to talk to.
pub struct Target {
    pub config: Config,
    pub context: Option<String>,
}

impl Target {
    /// The server's address, without any password that the URL holds.
    pub fn server(&self) -> String {
        let url = &self.config.cluster_url;
        let host =
            url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
        format!("{}://{host}{}", url.scheme_str().unwrap_or("https"), url.path().trim_end_matches('/'))
    }
}

impl ConnectionFlags {
    /// The merged files, or `None` if there is none. A broken file is an error.
    pub fn load(&self) -> Result<Option<Kubeconfig>> {
        let mut paths: Vec<PathBuf> = match listed_files() {
            Some(list) => std::env::split_paths(&list).collect(),
            None => std::env::home_dir().map(|home| home.join(".kube").join("config")).into_iter().collect(),
        };
        paths.retain(|path| !matches!(path.try_exists(), Ok(false)));
        let mut merged: Option<Kubeconfig> = None;
        for path in self
            .kubeconfig
            .clone()
            .filter(|path| !path.as_os_str().is_empty())
            .map_or(paths, |path| vec![path])
        {
            let add = || {
                let mut next = Kubeconfig::read_from(&path)?;
                next.current_context.take_if(|name| name.is_empty());
                merged.unwrap_or_default().merge(next)
            };
            merged = Some(
                add().map_err(plain).with_context(|| format!("cannot use kubeconfig {}", path.display()))?,
            );
        }
        Ok(merged)
    }

    /// The flags that choose a cluster. Credentials are left out, since these are printed.
    pub fn target_flags(&self) -> Vec<String> {
        let path = self.kubeconfig.as_ref().map(|path| path.display().to_string());
        let server = self.server.clone().filter(|server| !server.contains('@'));
        let flags = [
            ("kubeconfig", &path),
            ("context", &self.context),
            ("cluster", &self.cluster),
            ("server", &server),
        ];
        flags
            .iter()
            .filter_map(|(name, value)| {
                Some(format!("--{name}={}", value.as_ref().filter(|it| !it.is_empty())?))
            })
            .collect()
    }

    pub fn target(&self) -> Result<Target> {
        let mut flags = self.clone();
        let names = [
            &mut flags.context,
            &mut flags.cluster,
            &mut flags.user,
            &mut flags.server,
            &mut flags.tls_server_name,
        ];
        let users = [
            &mut flags.token,
            &mut flags.as_user,
            &mut flags.as_uid,
            &mut flags.username,
            &mut flags.password,
        ];
        let files = [&mut flags.client_certificate, &mut flags.client_key, &mut flags.certificate_authority];
        names.into_iter().chain(users).chain(files).for_each(|it| drop(it.take_if(|it| it.is_empty())));
        flags.target_of_given()
    }

    fn target_of_given(&self) -> Result<Target> {
        let loaded = self.load()?;
        if loaded.is_none() && self.server.is_none() {
            // Only a pod with no kubeconfig at all falls back on its own cluster.
            let asked_for_another =
                listed_files().is_some() || self.context.is_some() || self.cluster.is_some();
            let Some(mut config) = (!asked_for_another).then(Config::incluster).and_then(Result::ok) else {
                bail!(
                    "no kubeconfig found; set KUBECONFIG, pass --kubeconfig, or read saved objects with --from-file"
                );
            };
            self.override_user(&mut config.auth_info)?;
            return Ok(Target { config, context: None });
        }

        let files = loaded.unwrap_or_default();
        let given = |flag: &Option<String>| flag.clone().filter(|name| !name.is_empty());
        let context_name = given(&self.context).or(files.current_context.clone());
        let contexts = files.contexts.iter().map(|it| (&it.name, &it.context));
        let context: Context = entry("context", context_name.as_deref(), contexts)?;
        let cluster_name = given(&self.cluster).or(given(&Some(context.cluster)));
        let mut cluster = entry(
            "cluster",
            cluster_name.as_deref(),
            files.clusters.iter().map(|it| (&it.name, &it.cluster)),
        )?;
        let users = files.auth_infos.iter().map(|it| (&it.name, &it.auth_info));
        let mut user = match given(&self.user) {
            Some(name) => entry("user", Some(&name), users)?,
            // kubectl lets a context name a user that is not there.
            None => entry("user", context.user.as_deref(), users).ok().unwrap_or_default(),
        };
        drop_blanks(&mut cluster, &mut user);
        self.override_cluster(&mut cluster);
        self.override_user(&mut user)?;
        let config = assemble(cluster, user, given(&context.namespace))?;
        Ok(Target { config, context: context_name })
    }

    fn override_cluster(&self, cluster: &mut Cluster) {
        if self.certificate_authority.is_some() || self.insecure_skip_tls_verify == Some(true) {
            cluster.certificate_authority = self.certificate_authority.clone();
            cluster.certificate_authority_data = None;
            cluster.insecure_skip_tls_verify = None;
        }
        if self.server.is_some() || self.tls_server_name.is_some() {
            cluster.tls_server_name = self.tls_server_name.clone();
        }
        cluster.server = self.server.clone().or(cluster.server.take());
        cluster.insecure_skip_tls_verify = self.insecure_skip_tls_verify.or(cluster.insecure_skip_tls_verify);
        cluster.disable_compression = self.disable_compression.or(cluster.disable_compression);
    }

    fn override_user(&self, user: &mut AuthInfo) -> Result<()> {
        if let Some(token) = &self.token {
            (user.token, user.token_file, user.auth_provider) = (Some(token.as_str().into()), None, None);
        }
        if let Some(path) = &self.client_certificate {
            (user.client_certificate, user.client_certificate_data) = (Some(path.clone()), None);
        }
        if let Some(path) = &self.client_key {
            (user.client_key, user.client_key_data) = (Some(path.clone()), None);
        }
        user.username = self.username.clone().or(user.username.take());
        user.password = self.password.as_deref().map(Into::into).or(user.password.take());
        user.impersonate = self.as_user.clone().or(user.impersonate.take());
        user.impersonate_uid = self.as_uid.clone().or(user.impersonate_uid.take());
        if !self.as_group.is_empty() {
            user.impersonate_groups = Some(self.as_group.clone());
        }
        for extra in &self.as_user_extra {
            let (key, value) = extra.split_once('=').context("--as-user-extra takes KEY=VALUE")?;
            user.impersonate_user_extra
                .get_or_insert_with(HashMap::new)
                .entry(key.into())
                .or_default()
                .push(value.into());
        }
        let has_groups = user.impersonate_groups.as_ref().is_some_and(|groups| !groups.is_empty());
        if user.impersonate.is_none() && (has_groups || user.impersonate_uid.is_some()) {
            bail!("--as-group and --as-uid need --as");
        }
        Ok(())
    }
}

/// To client-go an empty string is an absent one. kube has made an empty path into the file's folder.
fn drop_blanks(cluster: &mut Cluster, user: &mut AuthInfo) {
    for path in [
        &mut cluster.certificate_authority,
        &mut user.token_file,
        &mut user.client_certificate,
        &mut user.client_key,
    ] {
        path.take_if(|it| it.is_empty() || it.ends_with(std::path::MAIN_SEPARATOR));
    }
    for text in [
        &mut cluster.certificate_authority_data,
        &mut cluster.proxy_url,
        &mut cluster.tls_server_name,
        &mut user.username,
        &mut user.client_certificate_data,
        &mut user.impersonate,
        &mut user.impersonate_uid,
    ] {
        text.take_if(|it| it.is_empty());
    }
    for secret in [&mut user.token, &mut user.password, &mut user.client_key_data] {
        secret.take_if(|it| it.expose_secret().is_empty());
    }
}

fn listed_files() -> Option<std::ffi::OsString> {
    std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty())
}

fn entry<'a, T: Clone + Default + 'a>(
    noun: &str,
    name: Option<&str>,
    mut entries: impl Iterator<Item = (&'a String, &'a Option<T>)>,
) -> Result<T> {
    let Some(name) = name else { return Ok(T::default()) };
    let missing = || anyhow!("the kubeconfig has no {noun} {name:?}; see `kubectl config get-{noun}s`");
    Ok(entries.find(|(other, _)| *other == name).ok_or_else(missing)?.1.clone().unwrap_or_default())
}

/// kube's parse errors quote the file, and its lines can hold credentials.
fn plain(error: KubeconfigError) -> anyhow::Error {
    match error {
        KubeconfigError::Parse(error) => match error.location() {
            Some(location) => anyhow!("it is not a valid kubeconfig at line {}", location.line()),
            None => anyhow!("it is not a valid kubeconfig"),
        },
        KubeconfigError::ReadConfig(error, _) => error.into(),
        other => anyhow!("{other}"),
    }
}

fn assemble(mut cluster: Cluster, user: AuthInfo, namespace: Option<String>) -> Result<Config> {
    let Some(server) = cluster.server.as_mut().filter(|server| !server.is_empty()) else {
        bail!("the kubeconfig names no cluster; pass --context, or run `kubectl config use-context NAME`");
    };
    if !server.contains("://") {
        server.insert_str(0, "https://");
    }
    // kubectl never sends credentials unencrypted.
    let mut user = if server.starts_with("https://") {
        user
    } else {
        let AuthInfo { impersonate, impersonate_uid, impersonate_groups, impersonate_user_extra, .. } = user;
        AuthInfo {
            impersonate,
            impersonate_uid,
            impersonate_groups,
            impersonate_user_extra,
            ..AuthInfo::default()
        }
    };
    let mut config = Config::new(server.parse().ok().context("the cluster's server is not a URL")?);
    let (data, file) =
        (cluster.certificate_authority_data.as_deref(), cluster.certificate_authority.as_deref());
    let roots = connect::data_or_file(data, file, "certificate authority")?
        .map(|pem| connect::certificates(&pem, "certificate authority"));
    config.root_cert = roots.transpose()?.map(|all| all.iter().map(|it| it.to_vec()).collect());
    if let Some(plugin) = user.exec.as_mut().filter(|it| it.provide_cluster_info) {
        plugin.cluster = Some((&cluster).try_into().map_err(plain)?);
    }
    // As in Go, NO_PROXY does not apply to proxy-url.
    config.proxy_url = match cluster.proxy_url {
        Some(url) => Some(url.parse().ok().context("the kubeconfig's proxy-url is not a URL")?),
        None => proxy::from_environment(&config.cluster_url)?,
    };
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.disable_compression = cluster.disable_compression == Some(true);
    (config.auth_info, config.tls_server_name) = (user, cluster.tls_server_name);
    config.default_namespace = namespace.unwrap_or("default".into());
    Ok(config)
}
