//! Stands in for a Service: passes each new connection to the next ready replica.

use std::{
    io,
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use super::Repeater;

pub struct Balancer {
    pub port: u16,
    backends: Arc<Mutex<Vec<String>>>,
    clients: Arc<Mutex<Vec<TcpStream>>>,
    _acceptor: Repeater<()>,
}

impl Balancer {
    pub fn start() -> Self {
        let (listener, backends) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<String>>>::default());
        listener.set_nonblocking(true).unwrap();
        let (port, ready) = (listener.local_addr().unwrap().port(), backends.clone());
        let clients = Arc::<Mutex<Vec<TcpStream>>>::default();
        let open = clients.clone();
        let acceptor = Repeater::every(2, move |_| {
            let Ok((client, _)) = listener.accept() else { return };
            let mut ready = ready.lock().unwrap();
            let turn = usize::from(!ready.is_empty());
            ready.rotate_left(turn);
            if let Some(server) = ready.first().and_then(|backend| TcpStream::connect(backend).ok()) {
                open.lock().unwrap().push(client.try_clone().unwrap());
                pipe(&client, &server);
                pipe(&server, &client);
            }
        });
        Self { port, backends, clients, _acceptor: acceptor }
    }

    /// Ends every connection, waits until the API server has closed its side, and gives their number.
    /// A call in flight fails, and so may a replica's probe.
    pub fn cutter(&self) -> impl Fn() -> usize + Send + use<> {
        let clients = self.clients.clone();
        move || {
            let open = std::mem::take(&mut *clients.lock().unwrap());
            for client in &open {
                let _ = client.shutdown(Shutdown::Write);
                while client.peek(&mut [0]).is_ok_and(|waiting| waiting > 0) {}
            }
            open.len()
        }
    }

    pub fn route_to(&self, replicas: &[&super::webhook::Webhook]) {
        self.route_to_addresses(&replicas.iter().map(|replica| replica.address.as_str()).collect::<Vec<_>>());
    }

    pub fn route_to_addresses(&self, addresses: &[&str]) {
        *self.backends.lock().unwrap() = addresses.iter().map(ToString::to_string).collect();
    }
}

fn pipe(from: &TcpStream, to: &TcpStream) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    from.set_nonblocking(false).and_then(|()| to.set_nodelay(true)).unwrap();
    thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Both);
    });
}
