//! The harness's last resort: the makers' downloads, here from a local file server.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::Command,
};

use crate::{
    assert_contains,
    harness::{
        Repeater,
        process::{file, scratch},
        run,
        tools::{Finder, sha256},
    },
};

#[test]
fn tools_are_downloaded_only_with_the_right_checksum() {
    let member = scratch("release");
    fs::create_dir(&member).unwrap();
    fs::write(member.join("etcd"), "the etcd binary").unwrap();
    run(Command::new("tar").current_dir(member.parent().unwrap()).args(["-czf", "archive", "release"])).success();
    let archive = fs::read(member.with_file_name("archive")).unwrap();

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let finder = Finder {
        folders: Vec::new(),
        cache: scratch("cache"),
        mirror: format!("http://{}", listener.local_addr().unwrap()),
    };
    let _server = Repeater::every(5, move |_| {
        let Ok((mut stream, _)) = listener.accept() else { return };
        stream.set_nonblocking(false).unwrap();
        let head: Vec<_> =
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let body = match head[0].split(' ').nth(1).unwrap().rsplit('/').next().unwrap() {
            "SHA256SUMS" => ["amd64", "arm64"]
                .map(|arch| {
                    format!("{}  other.zip\n{}  etcd-v3.6.5-linux-{arch}.tar.gz\n", sha256(b""), sha256(&archive))
                })
                .concat()
                .into_bytes(),
            name if name.ends_with(".tar.gz") => archive.clone(),
            name if name.ends_with(".sha256") => sha256(b"kubectl").into_bytes(),
            name => name.into(),
        };
        write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len())
            .and_then(|()| stream.write_all(&body))
            .unwrap();
    });

    assert_eq!(fs::read_to_string(finder.find("etcd").unwrap()).unwrap(), "the etcd binary");
    assert_eq!(fs::read_to_string(finder.find("kubectl").unwrap()).unwrap(), "kubectl");
    assert_contains!(finder.find("kube-apiserver").unwrap_err(), "the checksum of kube-apiserver is wrong");
    let own = file("kube-apiserver", "");
    assert_eq!(Finder { folders: vec![own.parent().unwrap().into()], ..finder }.find("kube-apiserver"), Ok(own));
}
