"""What we serve over HTTP: the verbs, the status endpoints and the admission webhook."""
