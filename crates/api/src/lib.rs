//! Refit's custom resources: types, wire names, defaults, validation and conversion.
