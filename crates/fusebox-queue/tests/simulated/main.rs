//! The subscriber's rules, on the in-memory broker and a manual clock.

mod bad_messages;
mod fetching;
mod outages;
mod seeded;
mod world;
