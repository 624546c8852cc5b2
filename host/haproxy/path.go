package haproxy

import "strings"

// pathForm is the expression for a form of the request's path.
type pathForm string

const (
	pathAsSent pathForm = "path"
	// normalPath is the path as most servers understand it. It is set only if the condition oddPath
	// holds, because any other path is its own normal form.
	normalPath pathForm = "var(txn.normal_path)"
)

const oddPath = "odd_path"

// maxClimb is how many levels a path may go up in a row. HAProxy has no loops, so each level takes a step of its own.
const maxClimb = 8

// normalisePath sets normalPath, and leaves the request as it is.
func (r *renderer) normalisePath() {
	replace := func(pattern, with string) string {
		return ",regsub(" + argument(pattern) + "," + argument(with) + ",g)"
	}
	// HAProxy decodes nothing if some % begins no escape. A byte that UTF-8 never has stands for it meanwhile.
	decode := replace(`%(?![[:xdigit:]]{2})`, `\xff`) + ",url_dec" + replace(`\xff`, "%")
	dropEmptyAndDot := replace(`(/\.\.?)\z`, `\1/`) + replace(`/\.?(?=/)`, "")
	climb := strings.Repeat(replace(`/(?!\.\./)[^/]++/\.\.(?=/)`, ""), maxClimb) + replace(`^(?:/\.\.)+(?=/)`, "")

	r.line("acl %s path -m sub -- %s // /.", oddPath, r.word("%"))
	r.line("http-request set-%s %s if %s", normalPath, r.word("path"+decode+dropEmptyAndDot+climb), oddPath)
	// A path whose normal form could not be worked out may be one that a policy rejects.
	r.line("http-request deny deny_status 403 if %s !{ %s -m found }", oddPath, normalPath)
	r.line("http-request deny deny_status 403 if %s { %s -m reg -- %s }", oddPath, normalPath, r.word(`/\.\./`))
}
