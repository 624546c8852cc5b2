package link

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"ovnlb/messages"
)

// These bound what one agent can make a daemon remember.
const (
	maxResults      = 500_000
	maxText         = 300
	maxWork         = 50_000
	maxObjects      = 20_000
	maxPorts        = 256
	maxRejections   = 200
	maxQuestions    = 1024
	maxCertificates = 1000
	// maxStandInBytes is for all that one proxy serves in place of refused policies, as JSON.
	maxStandInBytes = 256 << 10
)

func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return fmt.Sprintf("%.*s", maxText, text)
}

func validIDs(ids []string, limit int) []string {
	return slices.DeleteFunc(ids[:min(len(ids), limit)], func(id string) bool { return !messages.ValidID(id) })
}

// bounded keeps an agent from making a daemon hold, or write to the rows, text of any length.
func bounded(state messages.ProxyState) *messages.ProxyState {
	state.Problem, state.Revision.Digest = clip(state.Problem), clip(state.Revision.Digest)
	state.Listeners, state.Revision.Omitted = validIDs(state.Listeners, maxObjects), validIDs(state.Revision.Omitted, maxObjects)
	state.Witnesses, state.Full = validIDs(state.Witnesses, maxPorts), validIDs(state.Full, maxPorts)
	state.AtLimit = slices.DeleteFunc(slices.Clone(messages.Limits), func(limit messages.Limit) bool { return !slices.Contains(state.AtLimit, limit) })
	if len(state.AtLimit) == 0 {
		state.AtLimit = nil
	}
	state.Wanted = state.Wanted[:min(len(state.Wanted), maxObjects)]
	state.Rejected = slices.DeleteFunc(state.Rejected[:min(len(state.Rejected), maxRejections)],
		func(r messages.Rejection) bool { return !messages.ValidID(r.Object.ID) })
	state.Certificates = state.Certificates[:min(len(state.Certificates), maxCertificates)]
	for i, certificate := range state.Certificates {
		names := slices.Clone(certificate.Names[:min(len(certificate.Names), messages.MaxCertificateNames)])
		for j, name := range names {
			names[j] = clip(name)
		}
		state.Certificates[i].ID, state.Certificates[i].Names = messages.SecretID(clip(string(certificate.ID))), names
	}
	room := maxStandInBytes
	for i, rejection := range state.Rejected {
		state.Rejected[i].Reason = clip(rejection.Reason)
		if rejection.StandIn == nil {
			continue
		}
		// A shortened policy would match other requests, so one that does not fit is dropped whole.
		if text, err := json.Marshal(rejection.StandIn); err == nil && len(text) <= room {
			room -= len(text)
		} else {
			state.Rejected[i].StandIn = nil
		}
	}
	return &state
}
