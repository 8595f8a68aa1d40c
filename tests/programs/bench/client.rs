//! One TLS connection with next to no overhead of its own.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    os::fd::{AsRawFd, RawFd},
};

use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, pem::PemObject},
};

use crate::harness::{http::provider, pki::CA};

pub struct Connection(BufReader<StreamOwned<ClientConnection, TcpStream>>);

impl Connection {
    pub fn to(address: &str) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(CA.pem().as_bytes()).unwrap()).unwrap();
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::new(StreamOwned::new(
            ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap(),
            stream,
        )))
    }

    pub fn post(&mut self, review: &str) {
        self.send(review);
        self.receive();
    }

    pub fn send(&mut self, review: &str) {
        // A usual review goes out in one write with its head, and a large one is not copied.
        let (first, rest) = review.as_bytes().split_at(review.len().min(64 << 10));
        let head = format!("POST /validate HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n", review.len());
        self.0.get_mut().write_all(&[head.as_bytes(), first].concat()).unwrap();
        self.0.get_mut().write_all(rest).unwrap();
    }

    pub fn receive(&mut self) {
        let head: Vec<_> = self.0.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        assert!(head[0].contains(" 200 "), "{head:?}");
        let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        self.0.read_exact(&mut vec![0; length.unwrap()]).unwrap();
    }
}

impl AsRawFd for Connection {
    fn as_raw_fd(&self) -> RawFd {
        self.0.get_ref().sock.as_raw_fd()
    }
}
