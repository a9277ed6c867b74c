//! One app's objects, which share a name.

use serde_json::Value;

use super::plan::AppPlan;
use super::{contour, gateway, ingress, service, traefik, transport};
use crate::kube_objects::document::Document;
use crate::settings::RouteApi;

pub struct Bundle {
    pub name: String,
    pub documents: Vec<Document>,
}

impl Bundle {
    /// A route comes after all that it refers to, so that Traefik never loads half of it.
    pub(super) fn new(plan: &AppPlan) -> Self {
        let mut documents = service::documents(plan);
        documents.extend(transport::documents(plan));
        documents.extend(match plan.cluster.route {
            RouteApi::Traefik => traefik::route(plan),
            RouteApi::Ingress => vec![ingress::route(plan)],
            RouteApi::Gateway => gateway::documents(plan),
            RouteApi::Contour => contour::documents(plan),
            RouteApi::None => Vec::new(),
        });
        Self { name: plan.name.clone(), documents }
    }

    pub fn objects(&self) -> Vec<Value> {
        self.documents.iter().map(|document| document.json.clone()).collect()
    }

    pub fn file_name(&self) -> String {
        file_name(&self.name)
    }
}

pub fn file_name(object_name: &str) -> String {
    format!("{object_name}.yaml")
}
