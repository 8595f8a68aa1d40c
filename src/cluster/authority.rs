//! churnguard's own certificate authority, as a function from the Secret's content and the time to its next content.
//!
//! A new CA is first added to the bundle, and signs only once the API server has had time to learn it.
//! The old one stays in the bundle until it expires, so no call ever meets a certificate that it does not trust.

use std::collections::BTreeMap;

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData,
};
use x509_parser::{extensions::GeneralName, pem::Pem};

use crate::time::{Span, Time};

pub const BUNDLE: &str = "ca.crt";
pub const CERTIFICATE: &str = "tls.crt";
pub const KEY: &str = "tls.key";
const CA_KEY: &str = "ca.key";
const NEXT_CA_KEY: &str = "next-ca.key";

const CA_LIFETIMES: i64 = 4;
/// Certificates start this early, for an API server whose clock is behind.
const SKEW: i64 = 3600;

pub type Data = BTreeMap<String, String>;

pub struct Plan<'a> {
    pub names: &'a [String],
    /// Of a serving certificate.
    pub lifetime: Span,
    pub now: Time,
    /// Whether the API server has had the present bundle for a while.
    pub is_bundle_settled: bool,
}

struct Certificate {
    pem: String,
    expires: Time,
    public_key: Vec<u8>,
    names: Vec<String>,
}

/// Equal to `data` when nothing is due.
pub fn advance(data: &Data, plan: &Plan<'_>) -> Result<Data, rcgen::Error> {
    let mut next = data.clone();
    let mut bundle = certificates(data.get(BUNDLE));
    bundle.retain(|ca| ca.expires > plan.now);
    let authority = |bundle: &[Certificate], slot: &str| {
        let key = KeyPair::from_pem(data.get(slot)?).ok()?;
        Some((bundle.iter().position(|ca| ca.public_key == key.subject_public_key_info())?, key))
    };
    let add_authority = |bundle: &mut Vec<Certificate>| {
        let key = KeyPair::generate()?;
        let mut parameters =
            parameters(&[], &format!("churnguard CA {}", plan.now), plan.now, plan.now + plan.lifetime * CA_LIFETIMES)?;
        (parameters.is_ca, parameters.key_usages) =
            (IsCa::Ca(BasicConstraints::Constrained(0)), vec![KeyUsagePurpose::KeyCertSign]);
        bundle.extend(certificates(Some(&parameters.self_signed(&key)?.pem())));
        Ok::<_, rcgen::Error>((bundle.len() - 1, key))
    };

    let (signer, successor, is_new_signer) = match (authority(&bundle, CA_KEY), authority(&bundle, NEXT_CA_KEY)) {
        (None, None) => (add_authority(&mut bundle)?, None, true),
        (None, Some(successor)) => (successor, None, true),
        (Some(_), Some(successor)) if plan.is_bundle_settled => (successor, None, true),
        (Some(signer), None) if bundle[signer.0].expires - plan.now < plan.lifetime * 3 / 2 => {
            (signer, Some(add_authority(&mut bundle)?), false)
        }
        (Some(signer), successor) => (signer, successor, false),
    };
    next.insert(BUNDLE.into(), bundle.iter().map(|ca| ca.pem.as_str()).collect());
    next.insert(CA_KEY.into(), signer.1.serialize_pem());
    next.remove(NEXT_CA_KEY);
    next.extend(successor.map(|(_, key)| (NEXT_CA_KEY.into(), key.serialize_pem())));

    let key = data.get(KEY).and_then(|key| KeyPair::from_pem(key).ok());
    let is_fit = |leaf: &Certificate| {
        let has_names =
            plan.names.iter().all(|name| name.parse::<std::net::IpAddr>().is_ok() || leaf.names.contains(name));
        has_names
            && leaf.expires - plan.now > plan.lifetime / 3
            && key.as_ref().is_some_and(|key| key.subject_public_key_info() == leaf.public_key)
    };
    if is_new_signer || !certificates(data.get(CERTIFICATE)).first().is_some_and(is_fit) {
        let (key, issuer) = (KeyPair::generate()?, Issuer::from_ca_cert_pem(&bundle[signer.0].pem, signer.1)?);
        let mut parameters = parameters(plan.names, "churnguard", plan.now, plan.now + plan.lifetime)?;
        (parameters.extended_key_usages, parameters.use_authority_key_identifier_extension) =
            (vec![ExtendedKeyUsagePurpose::ServerAuth], true);
        next.extend([
            (CERTIFICATE.into(), parameters.signed_by(&key, &issuer)?.pem()),
            (KEY.into(), key.serialize_pem()),
        ]);
    }
    Ok(next)
}

fn parameters(
    names: &[String],
    common_name: &str,
    now: Time,
    expires: Time,
) -> Result<CertificateParams, rcgen::Error> {
    let at = |seconds| time::OffsetDateTime::from_unix_timestamp(seconds).map_err(|_| rcgen::Error::Time);
    let mut parameters = CertificateParams::new(names)?;
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    (parameters.not_before, parameters.not_after) = (at(now.unix_seconds() - SKEW)?, at(expires.unix_seconds())?);
    Ok(parameters)
}

fn certificates(text: Option<&String>) -> Vec<Certificate> {
    let read = |block: &str| {
        let pem = Pem::iter_from_buffer(block.as_bytes()).next()?.ok()?;
        let certificate = pem.parse_x509().ok()?;
        let names = certificate
            .subject_alternative_name()
            .ok()
            .flatten()
            .into_iter()
            .flat_map(|names| &names.value.general_names);
        Some(Certificate {
            pem: format!("{}\n", block.trim()),
            expires: Time(certificate.validity().not_after.timestamp().saturating_mul(1_000_000)),
            public_key: certificate.public_key().raw.to_vec(),
            names: names
                .filter_map(|name| if let GeneralName::DNSName(name) = name { Some(name.to_string()) } else { None })
                .collect(),
        })
    };
    text.into_iter().flat_map(|text| text.split_inclusive("-----END CERTIFICATE-----")).filter_map(read).collect()
}

#[cfg(test)]
mod tests {
    use rustls::{
        RootCertStore,
        client::{WebPkiServerVerifier, danger::ServerCertVerifier},
        pki_types::{CertificateDer, UnixTime, pem::PemObject},
    };

    use super::*;

    fn is_trusted(leaf: &Data, bundle: &Data, now: Time) -> bool {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle[BUNDLE].as_bytes()).flatten());
        let (leaf, now) = (
            CertificateDer::from_pem_slice(leaf[CERTIFICATE].as_bytes()).unwrap(),
            UnixTime::since_unix_epoch((now - Time(0)).duration()),
        );
        WebPkiServerVerifier::builder_with_provider(roots.into(), rustls::crypto::aws_lc_rs::default_provider().into())
            .build()
            .unwrap()
            .verify_server_cert(&leaf, &[], &"a.b.svc".try_into().unwrap(), &[], now)
            .is_ok()
    }

    #[test]
    fn over_years_neither_a_stale_bundle_nor_a_stale_certificate_fails_a_call() {
        let names = ["a.b.svc".to_owned()];
        let plan = |day: i64| Plan {
            names: &names,
            lifetime: Span::hours(24 * 90),
            now: Time(0) + Span::hours(24 * (20_000 + day)),
            is_bundle_settled: true,
        };
        let (mut data, mut writes) = (advance(&Data::new(), &plan(0)).unwrap(), 0);
        let first_key = data[CA_KEY].clone();
        for day in 1..1000 {
            let next = advance(&data, &plan(day)).unwrap();
            assert!(is_trusted(&next, &data, plan(day).now) && is_trusted(&data, &next, plan(day).now), "day {day}");
            writes += usize::from(next != data);
            data = next;
        }
        assert_ne!(data[CA_KEY], first_key);
        assert!(certificates(data.get(BUNDLE)).len() <= 2 && writes < 35, "{writes} writes");
    }

    #[test]
    fn a_damaged_secret_is_replaced() {
        let damaged = Data::from([BUNDLE, CA_KEY, CERTIFICATE, KEY].map(|key| (key.into(), "junk".into())));
        let plan = Plan {
            names: &["a.b.svc".into()],
            lifetime: Span::hours(1),
            now: Time(0) + Span::hours(480_000),
            is_bundle_settled: false,
        };
        let mended = advance(&damaged, &plan).unwrap();
        assert!(is_trusted(&mended, &mended, plan.now));
    }
}
