package problem

// SecretError marks a problem with a Secret in a record's namespace: the Secret is missing, or the record cannot use
// it. The operator finds it with errors.As, to learn which Secret's change can end the problem.
type SecretError struct {
	Namespace, Name string
	// Err is the problem itself, and gives the whole text.
	Err error
}

func (e *SecretError) Error() string { return e.Err.Error() }
func (e *SecretError) Unwrap() error { return e.Err }

// InSecret wraps err in a SecretError. It returns nil if err is nil.
func InSecret(namespace, name string, err error) error {
	if err == nil {
		return nil
	}
	return &SecretError{Namespace: namespace, Name: name, Err: err}
}
