package lease

import "context"

// Holder tells who took the lease last, who may since have died. It is the zero Holder if the lease is free.
func (l *Lease) Holder(ctx context.Context) (Holder, error) {
	if l.bucket == nil {
		return l.Self(), nil
	}
	current, err := l.bucket.read(ctx)
	return current.Holder, err
}
