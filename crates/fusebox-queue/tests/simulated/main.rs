//! The subscriber's rules, on the in-memory broker and a manual clock.

mod bad_messages;
mod fetching;
mod groups;
mod health;
mod outages;
mod overdue;
mod room;
mod seeded;
mod verdicts;
mod world;
