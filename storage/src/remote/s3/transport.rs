//! The HTTP layer under `object_store`, which builds, signs and retries each request.
//!
//! It sets the time limits, and does what that library cannot: read a listing or an object whatever
//! its keys hold, and see a bucket's region. A request asks for these with an extension.

use std::{
    error::Error as _,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use object_store::{
    Certificate, ClientOptions,
    aws::{AwsAuthorizer, AwsCredential},
    client::{
        HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
        HttpService, ReqwestConnector,
    },
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{StatusCode, header::AUTHORIZATION};

pub const SILENCE_LIMIT: Duration = Duration::from_secs(60);
/// An upload gets the silence limit, and the time that it takes at this rate.
const SLOWEST_BYTES_PER_SECOND: usize = 8 << 10;
/// An address that has never answered is more likely wrong than busy, and is not worth minutes.
const FIRST_CONTACT_TRIES: u32 = 6;
/// What Signature Version 4 escapes in a key.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

/// Asks for the answer's body as a [`RawListing`] among the answer's extensions.
#[derive(Clone)]
pub struct WantsRawListing;

#[derive(Clone)]
pub struct RawListing(pub Bytes);

/// Is given the bucket's region if the request is refused with one.
#[derive(Clone, Default)]
pub struct WantsRegion(pub Arc<OnceLock<String>>);

/// Turns a request for the top of the bucket into one for this key.
#[derive(Clone)]
pub struct ExactKey {
    pub key: String,
    pub region: String,
    /// `None` for a public bucket.
    pub credential: Option<Arc<AwsCredential>>,
}

impl ExactKey {
    fn apply(&self, request: &mut HttpRequest) -> Result<(), HttpError> {
        let address = format!("{}{}", request.uri(), utf8_percent_encode(&self.key, ESCAPED));
        *request.uri_mut() = address.parse().map_err(invalid_request)?;
        if let Some(credential) = &self.credential {
            request.headers_mut().remove(AUTHORIZATION);
            let authorizer = AwsAuthorizer::new(credential, "s3", &self.region);
            authorizer.try_authorize(request, None).map_err(invalid_request)?;
        }
        Ok(())
    }
}

fn invalid_request(cause: impl std::error::Error + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::InvalidRequest, cause)
}

#[derive(Debug)]
pub struct Connector {
    /// Trusted beside the system's.
    pub authorities: Vec<Certificate>,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let mut options = options.clone();
        for authority in &self.authorities {
            options = options.with_root_certificate(authority.clone());
        }
        Ok(HttpClient::new(Transport {
            client: ReqwestConnector::default().connect(&options)?,
            upload_client: OnceLock::new(),
            options,
            has_answered: AtomicBool::new(false),
            failures: AtomicU32::new(0),
        }))
    }
}

#[derive(Debug)]
struct Transport {
    client: HttpClient,
    /// It has no read timeout, since reqwest starts that clock before it has sent the body.
    upload_client: OnceLock<object_store::Result<HttpClient>>,
    options: ClientOptions,
    has_answered: AtomicBool,
    failures: AtomicU32,
}

impl Transport {
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let sending_seconds = request.body().content_length() / SLOWEST_BYTES_PER_SECOND;
        if sending_seconds == 0 {
            return self.client.execute(request).await;
        }
        let client = self.upload_client.get_or_init(|| {
            ReqwestConnector::default().connect(&self.options.clone().with_read_timeout_disabled())
        });
        let client = client.as_ref().map_err(|error| not_retried(error.to_string()))?;
        let upload = async {
            let (head, body) = client.execute(request).await?.into_parts();
            Ok(HttpResponse::from_parts(head, body.bytes().await?.into()))
        };
        let limit = SILENCE_LIMIT + Duration::from_secs(sending_seconds as u64);
        match tokio::time::timeout(limit, upload).await {
            Ok(outcome) => outcome,
            Err(elapsed) => Err(HttpError::new(HttpErrorKind::Timeout, elapsed)),
        }
    }

    fn give_up_if_never_answered(&self, error: HttpError) -> HttpError {
        if self.has_answered.load(Relaxed)
            || self.failures.fetch_add(1, Relaxed) + 1 < FIRST_CONTACT_TRIES
        {
            return error;
        }
        let cause = error.source().unwrap_or(&error);
        not_retried(super::with_root_cause(cause))
    }
}

/// Hyper cancels a request whose connection closes before it is sent. `object_store` does not know
/// that error, and would not try again.
fn retry_if_unsent(error: HttpError) -> HttpError {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    let is_unsent = causes.any(|cause| cause.downcast_ref().is_some_and(hyper::Error::is_canceled));
    if !is_unsent {
        return error;
    }
    let message = super::with_root_cause(error.source().unwrap_or(&error));
    HttpError::new_boxed(HttpErrorKind::Request, message.into())
}

fn not_retried(message: String) -> HttpError {
    HttpError::new_boxed(HttpErrorKind::Unknown, message.into())
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let wants_listing = request.extensions().get::<WantsRawListing>().is_some();
        let wants_region = request.extensions_mut().remove::<WantsRegion>();
        if let Some(exact) = request.extensions_mut().remove::<ExactKey>() {
            exact.apply(&mut request)?;
        }
        let response = self.send(request).await.map_err(retry_if_unsent);
        let response = response.map_err(|error| self.give_up_if_never_answered(error))?;
        self.has_answered.store(true, Relaxed);

        if !response.status().is_success()
            && let Some(region) = bucket_region(&response)
        {
            if let Some(WantsRegion(found)) = wants_region {
                found.get_or_init(|| region.into());
            } else if response.status() == StatusCode::MOVED_PERMANENTLY {
                return Err(not_retried(format!(
                    "the bucket is in the region {region}, which this endpoint does not serve"
                )));
            }
        }
        if wants_listing && response.status().is_success() {
            let (mut head, body) = response.into_parts();
            head.extensions.insert(RawListing(body.bytes().await?));
            return Ok(HttpResponse::from_parts(head, String::from("<ListBucketResult/>").into()));
        }
        Ok(response)
    }
}

/// It becomes part of a host name, so it must be no more than one label.
fn bucket_region(response: &HttpResponse) -> Option<&str> {
    let region = response.headers().get("x-amz-bucket-region")?.to_str().ok()?;
    let is_label = region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    (is_label && !region.is_empty()).then_some(region)
}
