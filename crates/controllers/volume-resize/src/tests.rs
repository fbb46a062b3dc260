mod admission;
mod cloneset;
mod fixture;
mod growth;
mod recreate;
