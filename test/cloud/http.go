package cloud

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
)

// Fields is a JSON object.
type Fields map[string]any

type request struct {
	*http.Request
	query url.Values
	body  []byte
}

type reply struct {
	status int
	body   any
}

// routes maps the patterns of an http.ServeMux to handlers.
type routes map[string]func(request) reply

// serveHTTP starts a REST API on loopback and returns its URL.
func (c *Cloud) serveHTTP(service Service, table routes) string {
	mux := http.NewServeMux()
	for pattern, handler := range table {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { c.answer(service, handler, w, r) })
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		c.t.Errorf("%s has no route for %s %s", service, r.Method, r.URL)
		w.WriteHeader(http.StatusNotImplemented)
	})
	server := httptest.NewServer(mux)
	c.t.Cleanup(server.Close)
	return server.URL
}

func (c *Cloud) answer(service Service, handler func(request) reply, w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the caller died
	}
	out := reply{status: http.StatusUnauthorized}
	err = c.dispatch(Call{service, r.Method, r.URL.String(), body}, func() {
		if service == Keystone || r.Header.Get("X-Auth-Token") == c.account.Load().token {
			out = handler(request{r, r.URL.Query(), body})
		}
	})
	if refused, own := errors.AsType[*refusal](err); own {
		out = refused.reply()
	} else if status, answered := errors.AsType[HTTPError](err); answered {
		out = reply{int(status), Fields{"message": err.Error()}}
	} else if errors.Is(err, ErrNotFound) {
		out = fault(http.StatusNotFound)
	} else if fields, ok := out.body.(Fields); ok && errors.Is(err, ErrEmptyList) {
		for name := range fields {
			fields[name] = []any{}
		}
	} else if err != nil {
		panic(http.ErrAbortHandler)
	}
	if service == Keystone {
		w.Header().Set("X-Subject-Token", c.account.Load().token)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(out.status)
	if out.body != nil {
		_ = json.MarshalWrite(w, out.body) // fails only if the caller has gone
	}
}

// admits reports whether a filter, if it was given, lists this value.
func (r request) admits(filter, value string) bool {
	return !r.query.Has(filter) || slices.Contains(r.query[filter], value)
}

// limit is the size of the page to return.
func (r request) limit(most int) int {
	if asked, _ := strconv.Atoi(r.query.Get("limit")); asked > 0 {
		return min(asked, most)
	}
	return most
}

// project keeps only the fields that were asked for.
func (r request) project(object Fields) Fields {
	maps.DeleteFunc(object, func(name string, _ any) bool { return !r.admits("fields", name) })
	return object
}

// next is the link to the page after marker.
func (r request) next(query url.Values, limit int, marker string) []Fields {
	query.Set("limit", strconv.Itoa(limit))
	query.Set("marker", marker)
	link := url.URL{Scheme: "http", Host: r.Host, Path: r.URL.Path, RawQuery: query.Encode()}
	return []Fields{{"rel": "next", "href": link.String()}}
}

// versions is the document at the root of an API.
func versions(r request) reply {
	self := []Fields{{"rel": "self", "href": "http://" + r.Host + "/v2.0/"}}
	return reply{http.StatusOK, Fields{"versions": []Fields{{"id": "v2.0", "status": "CURRENT", "links": self}}}}
}
