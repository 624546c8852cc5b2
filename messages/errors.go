package messages

import (
	"errors"
	"fmt"
)

// These errors select a response. Any other error is an outage, to be waited out.
var (
	// ErrNotFound means that the service answered, and the object does not exist.
	ErrNotFound = errors.New("not found")
	// ErrRefused means that trying again cannot help.
	ErrRefused = errors.New("refused")
	// ErrConflict is a refusal because something, such as an address, is taken.
	ErrConflict = errors.New("conflict")
	// ErrDenied means that our credentials or catalog do not reach that far.
	ErrDenied = errors.New("access denied")
	// ErrOtherOctavia means that the API does not describe the database behind the driver agent.
	ErrOtherOctavia = errors.New("the API seems to be another Octavia's")
	// ErrNotSent means that the message certainly did not take effect, so it can be sent again.
	ErrNotSent = errors.New("not sent")
)

// Refusal is an error that the shim raises as the octavia-lib exception for its kind.
type Refusal struct {
	Kind string `json:"kind"`
	// Message is shown to the tenant who made the request, so it names nothing internal.
	Message string `json:"message"`
	// Detail is for the operator, and reaches only Octavia's log.
	Detail string `json:"detail,omitzero"`
}

func (r *Refusal) Error() string { return r.Message }

// Unsupported becomes UnsupportedOptionError, and Octavia's 501.
func Unsupported(format string, arguments ...any) error {
	return &Refusal{Kind: "unsupported", Message: fmt.Sprintf(format, arguments...)}
}

// Invalid is the error for a malformed request. It becomes DriverError, and Octavia's 500.
func Invalid(format string, arguments ...any) error {
	return &Refusal{Kind: "invalid", Message: fmt.Sprintf(format, arguments...)}
}

// NotImplemented becomes NotImplementedError, and Octavia's 501.
func NotImplemented(format string, arguments ...any) error {
	return &Refusal{Kind: "not_implemented", Message: fmt.Sprintf(format, arguments...)}
}
