mod admission;
mod fixture;
mod growth;
mod recreate;
