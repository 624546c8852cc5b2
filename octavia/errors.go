package octavia

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"

	"ovnlb/messages"
)

// refusal is an error that the shim raises as the octavia-lib exception for its kind.
type refusal struct {
	Kind    string `json:"kind"`
	Message string `json:"message"`
	status  int
}

func (r *refusal) Error() string { return r.Message }

// unsupported becomes UnsupportedOptionError, and Octavia's 501.
func unsupported(format string, arguments ...any) error {
	return &refusal{"unsupported", fmt.Sprintf(format, arguments...), http.StatusUnprocessableEntity}
}

// Invalid is the error for a malformed request. It becomes DriverError, and Octavia's 500.
func Invalid(format string, arguments ...any) error {
	return &refusal{"invalid", fmt.Sprintf(format, arguments...), http.StatusBadRequest}
}

// WriteError answers a request on the daemon's socket with a failure.
func WriteError(w http.ResponseWriter, err error) {
	reply, known := errors.AsType[*refusal](err)
	switch {
	case known:
	case errors.Is(err, messages.ErrConflict):
		reply = &refusal{"conflict", err.Error(), http.StatusConflict}
	case errors.Is(err, messages.ErrNotFound):
		reply = &refusal{"not_found", err.Error(), http.StatusNotFound}
	case errors.Is(err, messages.ErrRefused):
		reply = &refusal{"invalid", err.Error(), http.StatusBadRequest}
	default:
		reply = &refusal{"unavailable", err.Error(), http.StatusServiceUnavailable}
	}
	WriteJSON(w, reply.status, map[string]*refusal{"error": reply})
}

// WriteJSON answers a request on the daemon's socket.
func WriteJSON(w http.ResponseWriter, status int, body any) {
	text, err := json.Marshal(body, pythonJSON, json.Deterministic(true))
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", fmt.Sprint(len(text)+1))
	w.WriteHeader(status)
	_, _ = w.Write(append(text, '\n')) // a client that has left needs no answer
}
