//! The jobs, as their users call them.

mod cancellation;
mod labels;
mod topics;
