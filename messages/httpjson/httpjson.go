// Package httpjson reads and writes the bodies of the daemon's HTTP routes.
package httpjson

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ovnlb/messages"
)

const maxBody = 16 << 20

// Lenient accepts the lone surrogates that Python escapes, which users can put in a name.
var Lenient = jsontext.AllowInvalidUTF8(true)

var errTooLarge = messages.Invalid("the request is larger than %d MiB", maxBody>>20)

var statuses = map[string]int{
	"invalid":         http.StatusBadRequest,
	"not_found":       http.StatusNotFound,
	"conflict":        http.StatusConflict,
	"unsupported":     http.StatusUnprocessableEntity,
	"not_implemented": http.StatusNotImplemented,
	"unavailable":     http.StatusServiceUnavailable,
}

// Read decodes the body of a request.
func Read(w http.ResponseWriter, r *http.Request, into any) error {
	if r.ContentLength > maxBody {
		return errTooLarge
	}
	err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, maxBody), into, Lenient)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errTooLarge
	} else if err != nil {
		return messages.Invalid("the request is not the expected JSON: %.200s", err.Error())
	}
	return nil
}

// WriteError answers a request with a failure.
func WriteError(w http.ResponseWriter, err error) {
	refusal, known := errors.AsType[*messages.Refusal](err)
	if !known {
		refusal = &messages.Refusal{Kind: KindOf(err), Message: err.Error()}
	}
	status := statuses[refusal.Kind]
	if errors.Is(err, errTooLarge) {
		status = http.StatusRequestEntityTooLarge
	}
	Write(w, status, map[string]*messages.Refusal{"error": refusal})
}

// KindOf returns the kind of failure for an error that is no Refusal.
func KindOf(err error) string {
	switch {
	case errors.Is(err, messages.ErrConflict):
		return "conflict"
	case errors.Is(err, messages.ErrNotFound):
		return "not_found"
	case errors.Is(err, messages.ErrRefused):
		return "invalid"
	}
	return "unavailable"
}

// Write answers a request.
func Write(w http.ResponseWriter, status int, body any) {
	text, err := json.Marshal(body, Lenient, json.Deterministic(true))
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", fmt.Sprint(len(text)+1))
	w.WriteHeader(status)
	_, _ = w.Write(append(text, '\n')) // a client that has left needs no answer
}
