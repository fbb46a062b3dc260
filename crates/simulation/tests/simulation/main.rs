mod adoption;
mod broadcast;
mod budgets;
mod histories;
mod sabotage;
mod scenarios;
mod schedules;
mod script;
