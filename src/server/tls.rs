//! The serving certificate, and how replicas know each other by it.

use std::{path::PathBuf, sync::Arc};

use arc_swap::ArcSwapOption;
use rustls::{
    ClientConfig, DigitallySignedStruct, DistinguishedName, RootCertStore, ServerConfig, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::{
        WebPkiClientVerifier,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
};
use x509_parser::extensions::GeneralName;

/// A client that asks for this server name is another replica, and must prove it.
pub const RELAY_NAME: &str = "relay.churnguard.invalid";
const KEPT_CERTIFICATES: usize = 3;

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot read {flag} {}: {error}", path.display())]
    Unreadable { flag: &'static str, path: PathBuf, error: std::io::Error },
    #[error("the certificate (--tls-cert) is not in PEM form")]
    CertificateNotPem,
    #[error("the certificate (--tls-cert) is damaged: {0}")]
    Damaged(x509_parser::error::X509Error),
    #[error("the key (--tls-key) is not an unencrypted private key in PEM form")]
    KeyNotPem,
    #[error("the key (--tls-key) does not fit the certificate (--tls-cert): {0}")]
    Mismatch(rustls::Error),
    #[error("--client-ca holds no certificate in PEM form")]
    ClientCaNotPem,
}

pub struct Tls {
    keys: ArcSwapOption<Keys>,
    requires_client_certificate: bool,
}

#[derive(Clone, Default, PartialEq)]
pub struct Pem {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
    /// What signed the certificate, if known.
    pub issuers: Vec<u8>,
    pub client_ca: Option<Vec<u8>>,
}

pub struct Keys {
    pub public: Arc<ServerConfig>,
    pub relay_server: Arc<ServerConfig>,
    pub relay_client: Arc<ClientConfig>,
    /// In Unix seconds.
    pub expires: i64,
    pub pem: Pem,
    peers: Arc<Peers>,
}

/// Accepts whoever could serve as this webhook: the holder of one of its recent certificates, or of another that its CA issued for its name.
#[derive(Debug)]
struct Peers {
    recent: Vec<CertificateDer<'static>>,
    issued: Option<(Arc<WebPkiServerVerifier>, ServerName<'static>)>,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Clone)]
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub client_ca: Option<PathBuf>,
}

impl Tls {
    pub fn new(requires_client_certificate: bool) -> Self {
        Self { keys: ArcSwapOption::empty(), requires_client_certificate }
    }

    pub fn keys(&self) -> Option<Arc<Keys>> {
        self.keys.load_full()
    }

    pub fn requires_client_certificate(&self) -> bool {
        self.requires_client_certificate
    }

    /// New connections use `pem` from now on. On an error the old keys stay.
    pub fn install(&self, pem: Pem) -> Result<(), TlsError> {
        let previous = self.keys();
        if previous.as_ref().is_some_and(|keys| keys.pem == pem) {
            return Ok(());
        }
        let chain = certificates(&pem.certificate).ok_or(TlsError::CertificateNotPem)?;
        let key =
            PrivateKeyDer::from_pem_slice(crate::yaml::decode(&pem.key).as_bytes()).map_err(|_| TlsError::KeyNotPem)?;
        let (_, leaf) =
            x509_parser::parse_x509_certificate(&chain[0]).map_err(|error| TlsError::Damaged(error.into()))?;
        let mut names =
            leaf.subject_alternative_name().ok().flatten().into_iter().flat_map(|names| &names.value.general_names);
        let name = names.find_map(|name| {
            if let GeneralName::DNSName(name) = name { ServerName::try_from(name.to_string()).ok() } else { None }
        });

        let provider = Arc::new(aws_lc_rs::default_provider());
        let mut recent = vec![chain[0].clone()];
        recent.extend(
            previous
                .iter()
                .flat_map(|keys| &keys.peers.recent)
                .filter(|known| **known != chain[0])
                .take(KEPT_CERTIFICATES - 1)
                .cloned(),
        );
        let peers = Arc::new(Peers {
            recent,
            issued: bundle_verifier(&pem.issuers).zip(name),
            algorithms: provider.signature_verification_algorithms,
        });

        let clients = match &pem.client_ca {
            Some(ca) => roots(ca)
                .and_then(|roots| WebPkiClientVerifier::builder_with_provider(roots, provider.clone()).build().ok())
                .ok_or(TlsError::ClientCaNotPem)?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let server = |clients| {
            let builder = ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
            builder
                .and_then(|builder| {
                    builder.with_client_cert_verifier(clients).with_single_cert(chain.clone(), key.clone_key())
                })
                .map_err(TlsError::Mismatch)
        };
        let mut public = server(clients)?;
        public.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        let client = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(TlsError::Mismatch)?;
        let relay_client = client
            .dangerous()
            .with_custom_certificate_verifier(peers.clone())
            .with_client_auth_cert(chain.clone(), key.clone_key())
            .map_err(TlsError::Mismatch)?;
        let expires = leaf.validity().not_after.timestamp();
        self.keys.store(Some(Arc::new(Keys {
            public: public.into(),
            relay_server: server(peers.clone())?.into(),
            relay_client: relay_client.into(),
            expires,
            pem,
            peers,
        })));
        tracing::info!(expires = %crate::time::Time(expires.saturating_mul(1_000_000)), "certificate loaded");
        Ok(())
    }
}

impl TlsFiles {
    pub fn read(&self) -> Result<Pem, TlsError> {
        Ok(Pem {
            certificate: read(&self.certificate, "--tls-cert")?,
            key: read(&self.key, "--tls-key")?,
            // A mounted Secret from cert-manager has this beside the certificate.
            issuers: std::fs::read(self.certificate.with_file_name("ca.crt")).unwrap_or_default(),
            client_ca: Self::read_client_ca(self.client_ca.as_ref())?,
        })
    }

    pub fn read_client_ca(path: Option<&PathBuf>) -> Result<Option<Vec<u8>>, TlsError> {
        path.map(|path| read(path, "--client-ca")).transpose()
    }
}

fn read(path: &PathBuf, flag: &'static str) -> Result<Vec<u8>, TlsError> {
    std::fs::read(path).map_err(|error| TlsError::Unreadable { flag, path: path.clone(), error })
}

/// Trusts what the certificates in this PEM text have signed. `None` if it holds none.
pub fn bundle_verifier(bundle: &[u8]) -> Option<Arc<WebPkiServerVerifier>> {
    WebPkiServerVerifier::builder_with_provider(roots(bundle)?, aws_lc_rs::default_provider().into()).build().ok()
}

pub fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_slice_iter(crate::yaml::decode(pem).as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|chain| !chain.is_empty())
}

fn roots(pem: &[u8]) -> Option<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(pem)?);
    Some(roots.into())
}

impl Peers {
    fn verify(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        match &self.issued {
            _ if self.recent.contains(leaf) => Ok(()),
            Some((issuers, name)) => issuers.verify_server_cert(leaf, intermediates, name, &[], now).map(drop),
            None => Err(rustls::CertificateError::UnknownIssuer.into()),
        }
    }
}

/// rustls asks both verifiers for the same three methods.
macro_rules! check_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            leaf: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            verify_tls12_signature(message, leaf, signature, &self.algorithms)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            leaf: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            verify_tls13_signature(message, leaf, signature, &self.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Peers {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.verify(leaf, intermediates, now).map(|()| ServerCertVerified::assertion())
    }

    check_signatures!();
}

impl ClientCertVerifier for Peers {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        self.verify(leaf, intermediates, now).map(|()| ClientCertVerified::assertion())
    }

    check_signatures!();
}
