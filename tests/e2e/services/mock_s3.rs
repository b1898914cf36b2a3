//! A small S3 on loopback with one bucket, for what MinIO cannot be made to do. Like Google's
//! store, it has no bulk delete, ignores conditions, and does not find a deleted object to delete.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use percent_encoding::percent_decode_str;
use xxhash_rust::xxh3::xxh3_64;

use crate::support::{Invocation, Sandbox};

pub struct Request {
    pub method: String,
    pub key: String,
    pub query: BTreeMap<String, String>,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
}

pub struct Response {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }

    pub fn error(status: u16, code: &str) -> Self {
        Self::new(status, format!("<Error><Code>{code}</Code><Message>no</Message></Error>"))
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

/// Sees each request before its body is read, and may answer in the store's place.
type Fault = dyn Fn(&Request) -> Option<Response> + Send + Sync;

#[derive(Default)]
struct Bucket {
    objects: BTreeMap<String, Vec<u8>>,
    /// The pieces sent so far, by the upload's id.
    uploads: Vec<Vec<u8>>,
}

pub struct MockS3 {
    pub sandbox: Sandbox,
    pub endpoint: String,
    bucket: Arc<Mutex<Bucket>>,
}

impl MockS3 {
    pub fn start(fault: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let bucket = Arc::<Mutex<Bucket>>::default();
        let (served, fault) = (bucket.clone(), Arc::new(fault));
        thread::spawn(move || {
            for socket in listener.incoming().map_while(Result::ok) {
                let (bucket, fault) = (served.clone(), fault.clone());
                thread::spawn(move || serve(&socket, &bucket, &*fault));
            }
        });
        Self { sandbox: Sandbox::new(), endpoint, bucket }
    }

    pub fn put(&self, key: &str, text: &str) {
        self.bucket.lock().unwrap().objects.insert(key.into(), text.into());
    }

    pub fn get(&self, key: &str) -> Vec<u8> {
        self.bucket.lock().unwrap().objects[key].clone()
    }

    pub fn keys(&self) -> Vec<String> {
        self.bucket.lock().unwrap().objects.keys().cloned().collect()
    }

    pub fn plimsoll(&self, arguments: &str) -> Invocation {
        self.without_keys(arguments)
            .env("AWS_ENDPOINT_URL", &self.endpoint)
            .env("AWS_ACCESS_KEY_ID", "key")
            .env("AWS_SECRET_ACCESS_KEY", "secret")
    }

    /// For a profile to give the keys and the endpoint. If it fails to, the proxy still keeps
    /// every request on loopback.
    pub fn without_keys(&self, arguments: &str) -> Invocation {
        self.sandbox
            .plimsoll(arguments)
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("AWS_METADATA_ENDPOINT", &self.endpoint)
            .env("HTTPS_PROXY", &self.endpoint)
    }
}

/// One request a connection.
fn serve(mut socket: &TcpStream, bucket: &Mutex<Bucket>, fault: &Fault) -> io::Result<()> {
    let mut reader = BufReader::new(socket);
    let Some(request) = read_head(&mut reader) else { return Ok(()) };
    let instead = fault(&request);
    let length = request.headers.get("content-length").map_or(0, |text| text.parse().unwrap());
    let mut body = vec![0; length];
    reader.read_exact(&mut body)?;
    let response = instead.unwrap_or_else(|| bucket.lock().unwrap().answer(&request, body));

    let mut head = format!("HTTP/1.1 {} Status\r\nConnection: close\r\n", response.status);
    for (name, value) in &response.headers {
        head += &format!("{name}: {value}\r\n");
    }
    head += &format!("Content-Length: {}\r\n\r\n", response.body.len());
    socket.write_all(head.as_bytes())?;
    if request.method != "HEAD" {
        socket.write_all(&response.body)?;
    }
    Ok(())
}

fn read_head(reader: &mut impl BufRead) -> Option<Request> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let mut words = first.split(' ');
    let (method, target) = (words.next()?, words.next()?);
    let (path, query_text) = target.split_once('?').unwrap_or((target, ""));
    let path = path.strip_prefix("/bucket")?;
    let mut query = BTreeMap::new();
    for pair in query_text.split('&') {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        query.insert(name.to_owned(), decode(&value.replace('+', " ")));
    }
    let mut headers = BTreeMap::new();
    for line in lines {
        let (name, value) = line.split_once(':')?;
        headers.insert(name.to_ascii_lowercase(), value.trim().to_owned());
    }
    let key = decode(path.strip_prefix('/').unwrap_or(path));
    Some(Request { method: method.into(), key, query, headers })
}

fn entity_tag(bytes: &[u8]) -> String {
    format!("\"{:x}\"", xxh3_64(bytes))
}

/// As S3 does it, control characters included.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if character.is_control() || "<&>".contains(character) {
            escaped += &format!("&#x{:x};", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

impl Bucket {
    fn answer(&mut self, request: &Request, mut body: Vec<u8>) -> Response {
        let Request { method, key, query, .. } = request;
        let upload = query.get("uploadId").map(|id| id.parse::<usize>().unwrap());
        match (method.as_str(), upload) {
            ("GET", _) if query.contains_key("list-type") => self.list(request),
            ("GET" | "HEAD", _) => self.read(request),
            ("POST", None) if query.contains_key("uploads") => {
                let id = self.uploads.len();
                self.uploads.push(Vec::new());
                Response::new(200, format!("<Result><UploadId>{id}</UploadId></Result>"))
            }
            ("PUT", Some(id)) => {
                self.uploads[id].append(&mut body);
                Response::new(200, "").with("ETag", "\"piece\"")
            }
            ("POST", Some(id)) => {
                self.objects.insert(key.clone(), self.uploads[id].clone());
                let tag = entity_tag(&self.uploads[id]);
                Response::new(200, format!("<Result><ETag>{tag}</ETag></Result>"))
            }
            ("PUT", None) => {
                let response = Response::new(200, "").with("ETag", entity_tag(&body));
                self.objects.insert(key.clone(), body);
                response
            }
            ("DELETE", Some(_)) => Response::new(204, ""),
            ("DELETE", None) => match self.objects.remove(key) {
                Some(_) => Response::new(204, ""),
                None => Response::error(404, "NoSuchKey"),
            },
            _ => Response::error(400, "NotImplemented"),
        }
    }

    fn read(&self, request: &Request) -> Response {
        let Some(bytes) = self.objects.get(&request.key) else {
            return Response::error(404, "NoSuchKey");
        };
        let response = match request.headers.get("range") {
            None => Response::new(200, bytes.clone()),
            Some(range) => {
                let (first, last) = range.trim_start_matches("bytes=").split_once('-').unwrap();
                let wanted = &bytes[first.parse().unwrap()..=last.parse().unwrap()];
                Response::new(206, wanted)
                    .with("Content-Range", format!("bytes {first}-{last}/{}", bytes.len()))
            }
        };
        response.with("ETag", entity_tag(bytes))
    }

    /// The first page is always empty, as S3's is where it meets only deleted versions.
    fn list(&self, request: &Request) -> Response {
        if !request.query.contains_key("continuation-token") {
            let rest = "<NextContinuationToken>on</NextContinuationToken>";
            return Response::new(200, format!("<R><IsTruncated>true</IsTruncated>{rest}</R>"));
        }
        let prefix = request.query.get("prefix").cloned().unwrap_or_default();
        let mut xml = String::from("<R><IsTruncated>false</IsTruncated>");
        let mut folders = BTreeSet::new();
        for (key, bytes) in &self.objects {
            let Some(rest) = key.strip_prefix(&prefix) else { continue };
            if let Some(slash) = rest.find('/')
                && request.query.contains_key("delimiter")
            {
                folders.insert(&key[..=prefix.len() + slash]);
                continue;
            }
            xml += &format!(
                "<Contents><Key>{}</Key><Size>{}</Size><ETag>{}</ETag>\
                 <LastModified>2020-01-01T00:00:00.000Z</LastModified></Contents>",
                escape(key),
                bytes.len(),
                entity_tag(bytes)
            );
        }
        for folder in folders {
            xml += &format!("<CommonPrefixes><Prefix>{}</Prefix></CommonPrefixes>", escape(folder));
        }
        Response::new(200, xml + "</R>")
    }
}
