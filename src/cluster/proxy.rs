//! Which proxy the environment gives for an address, by the rules of Go's `httpproxy`.

use std::net::IpAddr;

use anyhow::{Context, Result};
use http::Uri;
use ipnet::IpNet;

pub fn from_environment(url: &Uri) -> Result<Option<Uri>> {
    choose(url, |name| std::env::var(name).ok())
}

fn choose(url: &Uri, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Uri>> {
    let read =
        |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|it| !it.is_empty());
    let (name, usual_port) =
        if url.scheme_str() == Some("http") { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let is_loopback =
        host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.to_canonical().is_loopback());
    let exempt = read("NO_PROXY").unwrap_or_default().to_lowercase();
    if is_loopback
        || exempt.split(',').any(|entry| exempts(entry.trim(), &host, url.port_u16().unwrap_or(usual_port)))
    {
        return Ok(None);
    }
    let parse =
        |proxy: String| if proxy.contains("://") { proxy } else { format!("http://{proxy}") }.parse().ok();
    // The error must not quote it, since it may hold a password.
    read(name).map(|proxy| parse(proxy).with_context(|| format!("{name} is not a URL"))).transpose()
}

fn exempts(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|it| network.contains(&it));
    }
    let (name, only_port) = match entry.rsplit_once(':') {
        Some((name, only)) if entry.parse::<IpAddr>().is_err() => (name.trim_matches(['[', ']']), only),
        _ => (entry, ""),
    };
    let is_named = match (name.parse::<IpAddr>(), name.strip_prefix("*.").or(name.strip_prefix('.'))) {
        (Ok(named), _) => address == Some(named),
        _ if address.is_some() || name.is_empty() => false,
        (_, Some(domain)) => host.ends_with(&format!(".{domain}")),
        (_, None) => host == name || host.ends_with(&format!(".{name}")),
    };
    entry == "*" || (is_named && (only_port.is_empty() || only_port == port.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (url, exempt, is_direct) in [
            ("https://api.example.com", "", false),
            ("https://api.example.com", "a.org, *", true),
            ("https://API.example.com", "Example.COM", true),
            ("https://example.com", "example.com", true),
            ("https://example.com", ".example.com", false),
            ("https://api.example.com", "*.example.com", true),
            ("https://notexample.com", "example.com", false),
            ("https://api.example.com:6443", "example.com:6443", true),
            ("https://api.example.com", "example.com:6443", false),
            ("https://api.example.com", "example.com:443", true),
            ("https://10.1.2.3:6443", "10.0.0.0/8", true),
            ("https://10.1.2.3:6443", "10.1.2.3:6443", true),
            ("https://10.1.2.3", "2.3,10.1.2.30,192.168.0.0/16", false),
            ("https://[fd00::1]:6443", "fd00::/8", true),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", true),
            ("https://[fd00::1]", "fd00::1", true),
            ("https://127.0.0.2", "", true),
            ("https://localhost:6443", "", true),
            ("http://api.example.com", "", true),
        ] {
            let variable = |name: &str| match name {
                "HTTPS_PROXY" | "NO_PROXY" => Some(String::new()),
                "https_proxy" => Some("proxy.example:3128".into()),
                "no_proxy" => Some(exempt.into()),
                _ => None,
            };
            let proxy = choose(&url.parse().unwrap(), variable).unwrap().map(|it| it.to_string());
            assert_eq!(
                proxy.as_deref(),
                (!is_direct).then_some("http://proxy.example:3128/"),
                "{url} {exempt}"
            );
        }
    }
}
