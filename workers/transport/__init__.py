"""The sockets between an actor and the learner."""
