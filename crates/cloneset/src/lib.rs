//! The CloneSet controller.

mod admission;

pub fn install(context: &refit_runtime::Context, webhooks: &mut refit_webhook::Webhooks, _workers: usize) {
    admission::register(context, webhooks);
}
