package channels

// Failure is the error of [Adapter.Verify]: the outcome of the request that failed.
type Failure Outcome

func (f *Failure) Error() string { return f.Detail }
