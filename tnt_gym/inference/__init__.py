"""The one filter step, and all that is made of it: following streams, and filtering, smoothing and scoring steps."""
