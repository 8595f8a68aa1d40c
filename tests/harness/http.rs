//! A small blocking HTTP client.

use std::{fs, sync::Arc, time::Duration};

use serde_json::Value;
use ureq::{
    Agent,
    tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig},
};

use super::pki::Pair;

#[derive(Debug, Default)]
pub struct Reply {
    /// 0 if there was no answer.
    pub code: u16,
    pub text: String,
    pub headers: ureq::http::HeaderMap,
}

pub fn agent(ca: &str, client: Option<&Pair>) -> Agent {
    let read = |path| fs::read(path).unwrap();
    let client = client.map(|pair| {
        ClientCert::new_with_certs(
            &[Certificate::from_pem(&read(&pair.certificate)).unwrap()],
            PrivateKey::from_pem(&read(&pair.key)).unwrap(),
        )
    });
    let roots = RootCerts::new_with_certs(&[Certificate::from_pem(ca.as_bytes()).unwrap()]);
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider())
        .root_certs(roots)
        .client_cert(client)
        .build();
    Agent::config_builder()
        .tls_config(tls)
        .proxy(None)
        .http_status_as_error(false)
        .timeout_global(Some(Duration::from_secs(60)))
        .build()
        .into()
}

/// For downloading tools.
pub fn internet_agent() -> Agent {
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider()).build();
    Agent::config_builder().tls_config(tls).timeout_global(Some(Duration::from_secs(600))).build().into()
}

pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}

pub fn send(agent: &Agent, method: &str, url: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
    let request =
        headers.iter().fold(ureq::http::Request::builder().method(method).uri(url), |request, (name, value)| {
            request.header(*name, *value)
        });
    let response = if body.is_empty() && method != "POST" {
        agent.run(request.body(()).unwrap())
    } else {
        agent.run(request.body(body).unwrap())
    };
    match response.map(|response| response.into_parts()) {
        Ok((head, mut body)) => Reply {
            code: head.status.as_u16(),
            headers: head.headers,
            text: body.with_config().limit(1 << 30).read_to_string().unwrap_or_default(),
        },
        Err(error) => Reply { text: error.to_string(), ..Reply::default() },
    }
}

impl Reply {
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.code)
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.is_ok(), "{}: {}", self.code, self.text);
        self.json()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

/// The sum of the series that start with `prefix` in a Prometheus exposition.
pub fn metric(exposition: &str, prefix: &str) -> f64 {
    exposition
        .lines()
        .filter(|line| line.starts_with(prefix))
        .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
        .fold(0.0, |sum, value| sum + value)
}
