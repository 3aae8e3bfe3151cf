"""Turn the values of any Gymnasium space into the rows and codes that learners take."""
