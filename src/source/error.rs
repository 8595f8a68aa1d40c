//! What can be wrong with a file, or with one entry of it.

use std::io;

const ACCEPTED: &str = "replay reads AdmissionReviews and Kubernetes audit logs (native, EKS, AKS or GKE) as JSON lines, arrays or lists, plain or gzip";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {name}: {error}")]
    Unreadable { name: String, error: io::Error },
    #[error("{name} {looks}; {ACCEPTED}")]
    Unrecognised { name: String, looks: String },
    #[error("cannot use a temporary file to put the input in order: {0}; set TMPDIR to a folder with room for it")]
    Temporary(#[from] io::Error),
}

/// Why an entry is skipped.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Flaw {
    #[error("it is not JSON")]
    NotJson,
    #[error("it is not valid JSON")]
    Invalid,
    #[error("it is cut short")]
    CutShort,
    #[error("it is larger than 48 MiB")]
    TooLarge,
    #[error("it holds more than four million values")]
    TooManyValues,
    #[error("it is nested more than 512 levels deep")]
    TooDeep,
    #[error("it has no readable time")]
    NoTime,
    #[error("it is neither a review nor an audit event")]
    Unknown,
}
