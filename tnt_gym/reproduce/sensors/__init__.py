"""The default learner behind faulty sensors."""
