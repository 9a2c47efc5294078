package store

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// The server's error codes that the client library has no name for.
const (
	errNoPeers jetstream.ErrorCode = 10005
	// errWriteUnderway is a cluster's answer while another conditional write is on its way.
	errWriteUnderway jetstream.ErrorCode = 10164
	// CodeRefused is the server's answer when a stream's limit, or its disk, refuses a publish.
	CodeRefused         jetstream.ErrorCode = 10077
	errStorageResources jetstream.ErrorCode = 10047
)

// Temporary reports whether an error may come from a cluster that is starting or electing.
func Temporary(err error) bool {
	if refusal, refused := errors.AsType[*jetstream.APIError](err); refused {
		return refusal.Code == http.StatusServiceUnavailable && refusal.ErrorCode != jetstream.JSErrCodeJetStreamNotEnabledForAccount ||
			refusal.ErrorCode == errNoPeers
	}
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrNoResponders) || errors.Is(err, nats.ErrReconnectBufExceeded)
}

// WrongSequence reports whether a conditional write was refused because another came first.
func WrongSequence(err error) bool {
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	return refused && (refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || refusal.ErrorCode == errWriteUnderway)
}

func shortOfRoom(err error) bool {
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	return refused && (refusal.ErrorCode == errStorageResources || strings.Contains(refusal.Description, "insufficient storage"))
}
