//! An HTTP API other than the cluster's own: behind its proxy, or at an address of its own.

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, stream};
use kube::config::AuthInfo;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::transport::{Reply, Request, Transport};
use super::{connect, paths, proxy};
use crate::objects::ObjectRef;

/// More would only queue up in the server, and hold more replies in memory.
const AT_ONCE: usize = 4;

/// The connection to the API server, and what runs it.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    pub(super) transport: &'a Transport,
    pub(super) runtime: &'a tokio::runtime::Runtime,
}

pub struct Endpoint<'a> {
    link: Link<'a>,
    /// `None` goes through the API server, which does not pass the credential on.
    own: Option<Transport>,
    base: String,
    /// Fit to print.
    pub name: String,
}

impl<'a> Endpoint<'a> {
    pub fn of_service(link: Link<'a>, service: &ObjectRef, port: u16, is_secure: bool) -> Self {
        let address = format!("{}{}:{port}", if is_secure { "https:" } else { "" }, service.name);
        let base = format!("{}/{address}/proxy", paths::resource("", "v1", &service.namespace, "services"));
        Self { link, own: None, base, name: service.to_string() }
    }

    /// It gets `token`, or the password in the URL, and nothing of the kubeconfig.
    pub fn at(link: Link<'a>, url: &str, token: Option<&str>) -> Result<Self> {
        let url = parse_url(url)?;
        let (scheme, authority) =
            (url.scheme_str().unwrap_or_default(), url.authority().map_or("", |it| it.as_str()));
        let host = authority.rsplit('@').next().unwrap_or_default();
        let name =
            format!("{scheme}://{host}{}", url.path().trim_end_matches('/').trim_end_matches("/api/v1"));

        let (username, password) = connect::login_of(&url).map(|(user, word)| (user, word.into())).unzip();
        let mut config = kube::Config::new(name.parse()?);
        config.auth_info =
            AuthInfo { token: token.map(Into::into), username, password, ..AuthInfo::default() };
        config.proxy_url = proxy::from_environment(&config.cluster_url)?;
        let mut own = Transport::new(config, name.clone(), link.transport.request_timeout);
        own.without_credential = "give one with --prometheus-token-file";
        Ok(Self { link, own: Some(own), base: String::new(), name })
    }

    /// Gets these paths side by side, and gives each reply to `take`, in order.
    pub fn get_all(
        &self,
        paths: impl Iterator<Item = String>,
        mut take: impl FnMut(&Reply) -> Result<()>,
    ) -> Result<()> {
        let transport = self.own.as_ref().unwrap_or(self.link.transport);
        let get = async |path| transport.send(&Request::get(format!("{}{path}", self.base))).await;
        self.link.runtime.block_on(async {
            let mut replies = stream::iter(paths).map(get).buffered(AT_ONCE);
            while let Some(reply) = replies.next().await.transpose()? {
                take(&reply)?;
            }
            Ok(())
        })
    }
}

/// Parses a URL whose password may hold any character. No error quotes the URL.
fn parse_url(text: &str) -> Result<http::Uri> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b':').remove(b'%');
    const DELIMITERS: [char; 3] = ['/', '?', '#'];
    let (scheme, rest) = text.split_once("://").unwrap_or_default();
    ensure!(
        ["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known)),
        "the URL must start with http:// or https://"
    );
    let Some((login, address)) = rest.rsplit_once('@') else {
        return text.parse().ok().context("it is not a URL");
    };
    // In `http://host:9090/a@b`, the part before the `@` could also be a host, a port and a path.
    let could_be_address = login.split_once(DELIMITERS).is_some_and(|(authority, _)| {
        authority.rsplit_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_ok())
    });
    ensure!(
        !could_be_address,
        "the URL is ambiguous; percent-encode its password, or write an @ in its path as %40"
    );
    format!("{scheme}://{}@{address}", utf8_percent_encode(login, ESCAPED))
        .parse()
        .ok()
        .context("it is not a URL")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn password_with_any_character_is_separated_from_the_host() {
        for password in ["a/b", "a?b", "a#b", "a@b/c", "a b", "/", "a:b", "100%", "é[]\\", "x://y"] {
            let url = parse_url(&format!("https://reader:{password}@host:9090/prefix")).unwrap();
            assert_eq!((url.host(), url.path()), (Some("host"), "/prefix"), "{password}");
            assert_eq!(connect::login_of(&url), Some(("reader".into(), password.into())));
        }
    }

    #[test]
    fn invalid_url_is_not_quoted() {
        for url in [
            "http://reader:1234/secret@host",
            "reader:secret@host",
            "http://reader:secret@",
            "http://a/secret@b",
        ] {
            assert!(!format!("{:#}", parse_url(url).unwrap_err()).contains("secret"), "{url}");
        }
    }
}
