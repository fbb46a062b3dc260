//! The admission and conversion server, its certificates and its registration.
