//! Service account tokens, for `enroll` and the agent.

use k8s_openapi::api::authentication::v1::TokenRequest;
use kube::api::PostParams;
use kube::core::Request;
use serde_json::{Value, json};

use super::api::{ApiConnection, ApiError};
use crate::kube_objects::agent::anchor_name;

/// The most that the admission policy allows, and so the longest that a Pi may be off.
pub const LONGEST_SECONDS: u64 = 30 * 24 * 3600;
/// The least that Kubernetes allows.
pub const SHORTEST_SECONDS: u64 = 600;

pub struct Token {
    pub text: String,
    pub audiences: Vec<String>,
    /// In seconds since 1970.
    pub expires: u64,
}

/// The spec of a TokenRequest for the API server's own audiences.
pub fn bound_spec(device: &str, seconds: u64) -> Value {
    let anchor = json!({"apiVersion": "v1", "kind": "Secret", "name": anchor_name(device)});
    json!({"expirationSeconds": seconds, "boundObjectRef": anchor})
}

/// The API server signs a token and stores nothing.
pub async fn request(api: &ApiConnection, namespace: &str, account: &str, spec: &Value) -> Result<Token, ApiError> {
    let accounts = Request::new(format!("/api/v1/namespaces/{namespace}/serviceaccounts"));
    let body = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec}).to_string();
    let build = || accounts.create_subresource("token", account, &PostParams::default(), body.clone().into());
    let TokenRequest { spec, status, .. } = api.fetch(build).await?;
    let status = status.ok_or_else(|| ApiError::Failed(format!("{} sent no token", api.server)))?;
    let expires = status.expiration_timestamp.0.as_second().unsigned_abs();
    Ok(Token { text: status.token, audiences: spec.audiences, expires })
}
