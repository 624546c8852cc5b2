package messages

import "errors"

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
