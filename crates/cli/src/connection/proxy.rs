//! Chooses the proxy for an API server as kubectl does.

use std::net::IpAddr;

use anyhow::{Context, Result, bail};
use http::Uri;
use ipnet::IpNet;

/// Returns the proxy for `server`. The kubeconfig's `proxy-url` wins, whatever `NO_PROXY` says.
pub(super) fn choose(
    server: &Uri,
    proxy_url: Option<&str>,
    environment: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>> {
    if let Some(given) = proxy_url.filter(|given| !given.is_empty()) {
        return parse(given).context("the kubeconfig's proxy-url").map(Some);
    }
    let variable = |name: &str| {
        [name, &name.to_ascii_lowercase()]
            .into_iter()
            .filter_map(&environment)
            .find(|value| !value.is_empty())
    };
    let (name, default_port) =
        if server.scheme_str() == Some("http") { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_ascii_lowercase();
    let port = server.port_u16().unwrap_or(default_port);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let exemptions = variable("NO_PROXY").unwrap_or_default().to_ascii_lowercase();
    if is_loopback || exemptions.split(',').any(|entry| exempts(entry.trim(), &host, port)) {
        return Ok(None);
    }
    variable(name).map(|given| parse(&given).context(name)).transpose()
}

/// No error repeats the address, which may hold a password.
fn parse(given: &str) -> Result<Uri> {
    let whole = if given.contains("://") { given.to_owned() } else { format!("http://{given}") };
    let uri: Uri = whole.parse().context("not a URL")?;
    match (uri.scheme_str(), uri.authority()) {
        (Some("http" | "https"), _) => Ok(uri),
        (Some("socks5" | "socks5h"), Some(authority)) if authority.as_str().contains('@') => {
            bail!("a SOCKS proxy with a user name is not supported")
        }
        (Some("socks5" | "socks5h"), Some(authority)) => {
            Ok(format!("socks5://{}:{}", authority.host(), authority.port_u16().unwrap_or(1080)).parse()?)
        }
        _ => bail!("the scheme must be http, https or socks5"),
    }
}

/// Whether one entry of `NO_PROXY` covers a server. An entry that cannot be read covers none.
fn exempts(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let name = match entry.rsplit_once(':').filter(|_| entry.parse::<IpAddr>().is_err()) {
        Some((name, only)) if only.parse() == Ok(port) => name.trim_matches(['[', ']']),
        Some(_) => return false,
        None => entry,
    };
    match (address, name.strip_prefix("*.").or(name.strip_prefix('.'))) {
        (Some(address), _) => name.parse() == Ok(address),
        (None, Some(domain)) => host.ends_with(&format!(".{domain}")),
        (None, None) => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, proxy_url: Option<&str>, variables: &[(&str, &str)]) -> Result<Option<String>> {
        let environment = |name: &str| Some(variables.iter().find(|(key, _)| *key == name)?.1.to_owned());
        Ok(choose(&server.parse()?, proxy_url, environment)?.map(|uri| uri.to_string()))
    }

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        for (server, no_proxy, is_direct) in [
            ("api.example.com", "", false),
            ("api.example.com", "a, EXAMPLE.com,", true),
            ("api.example.com", "<local>,10.*,,.example.com", true),
            ("api.example.com", "*.example.com:443", true),
            ("api.example.com:6443", "example.com:443", false),
            ("example.com", ".example.com", false),
            ("myexample.com", "example.com", false),
            ("api.example.com", "a,*", true),
            ("10.1.2.3:6443", "10.0.0.0/8", true),
            ("10.1.2.3:6443", "10.1.2.3:6443", true),
            ("10.1.2.3:6443", "2.3,10.1.2.4,192.168.0.0/16", false),
            ("[fd00::1]:6443", "fd00::1", true),
            ("[fd00::1]:6443", "[fd00::1]:6443", true),
            ("localhost:6443", "", true),
            ("127.0.0.2", "", true),
            ("[::1]", "", true),
        ] {
            let variables = [("https_proxy", "proxy:3128"), ("NO_PROXY", no_proxy)];
            let expected = (!is_direct).then(|| "http://proxy:3128/".to_owned());
            assert_eq!(
                chosen(&format!("https://{server}"), None, &variables).unwrap(),
                expected,
                "{server} {no_proxy}"
            );
        }
    }

    #[test]
    fn the_kubeconfig_wins_and_each_scheme_has_its_variable() {
        let variables = [("HTTPS_PROXY", "http://other"), ("NO_PROXY", "*")];
        let found = chosen("https://localhost", Some("socks5://jump"), &variables).unwrap();
        assert_eq!(found.as_deref(), Some("socks5://jump:1080/"));
        assert_eq!(chosen("http://api", None, &variables[..1]).unwrap(), None);
    }

    #[test]
    fn a_bad_address_is_refused_by_its_source_and_without_its_password() {
        let error = chosen("https://api", None, &[("HTTPS_PROXY", "ftp://me:secret@proxy")]).unwrap_err();
        assert_eq!(format!("{error:#}"), "HTTPS_PROXY: the scheme must be http, https or socks5");
    }
}
