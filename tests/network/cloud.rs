//! "The cloud" of the tests: an object store on loopback.
#![allow(dead_code, reason = "each test program uses a part of this")]

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;

#[derive(Default)]
pub struct Contents {
    /// Bodies by path. In one that is stored, `UUID` becomes a new one.
    pub objects: BTreeMap<String, String>,
    /// The method, Host header and path of each request.
    pub requests: Vec<String>,
    /// Requests that start with this get 500.
    pub refuses: Option<&'static str>,
    /// How many more of them do, if not all.
    pub refusals_left: Option<usize>,
    pub special: Option<SpecialReplies>,
}

/// Answers a method and a path in place of the object store, if it has a reply.
pub type SpecialReplies = fn(&mut Contents, &Method, &str) -> Option<Response<String>>;

pub struct Cloud {
    pub address: SocketAddr,
    contents: Arc<Mutex<Contents>>,
    _runtime: tokio::runtime::Runtime,
}

impl Cloud {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (address, contents) = (
            listener.local_addr().unwrap(),
            Arc::<Mutex<Contents>>::default(),
        );
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let shared = contents.clone();
        runtime.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((stream, _)) = listener.accept().await {
                let contents = shared.clone();
                let service =
                    hyper::service::service_fn(move |request| answer(contents.clone(), request));
                let stream = hyper_util::rt::TokioIo::new(stream);
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new().serve_connection(stream, service),
                );
            }
        });
        Self {
            address,
            contents,
            _runtime: runtime,
        }
    }

    /// The flags that make it `store.example`, and let a cell write to it.
    pub fn grant(&self) -> String {
        format!("{} --allow-write", self.read_only_grant())
    }

    pub fn read_only_grant(&self) -> String {
        format!("--allow-host store.example=http://{}", self.address)
    }

    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap()
    }

    pub fn put(&self, path: &str, body: &str) {
        self.contents()
            .objects
            .insert(path.to_owned(), body.to_owned());
    }

    pub fn paths(&self) -> Vec<String> {
        self.contents().objects.keys().cloned().collect()
    }
}

async fn answer(
    contents: Arc<Mutex<Contents>>,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let (path, body) = (
        head.uri.path().to_owned(),
        body.collect().await.unwrap().to_bytes(),
    );
    let line = format!(
        "{} {} {path}",
        head.method,
        head.headers["host"].to_str().unwrap()
    );
    let contents = &mut *contents.lock().unwrap();
    let refused = contents
        .refuses
        .is_some_and(|start| line.starts_with(start))
        && contents.refusals_left != Some(0);
    contents.refusals_left = contents
        .refusals_left
        .map(|left| left - usize::from(refused));
    contents.requests.push(line);
    if let Some(special) = contents.special
        && let Some(response) = special(contents, &head.method, &path)
    {
        return Ok(response.map(Full::from));
    }
    let found = match head.method {
        _ if refused => None,
        Method::PUT | Method::POST => {
            let uuid = format!("{:08x}-1111-4222-8333-444455556666", rand::random::<u32>());
            let body = String::from_utf8_lossy(&body).replace("UUID", &uuid);
            contents.objects.insert(path, body.clone());
            Some(body)
        }
        Method::DELETE => contents.objects.remove(&path),
        _ => contents.objects.get(&path).cloned(),
    };
    let status = if refused {
        500
    } else {
        found.as_ref().map_or(404, |_| 200)
    };
    let response = Response::builder()
        .status(status)
        .header("set-cookie", "session=c00kie4TheSession77; Path=/");
    Ok(response
        .body(found.unwrap_or_else(|| "{}".to_owned()).into())
        .unwrap())
}

/// Waits for `condition`, for far longer than it should take.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let pause = || std::thread::sleep(std::time::Duration::from_millis(100));
    assert!(
        (0..3000).any(|_| condition() || {
            pause();
            false
        }),
        "it never happened"
    );
}
