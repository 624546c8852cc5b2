package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ovnlb/messages"
)

// show prints what was fetched, for programs or for people.
func show[T any](out io.Writer, value T, err error, asJSON bool, forPeople func(io.Writer, T)) error {
	switch {
	case err != nil:
		return err
	case asJSON:
		return json.MarshalEncode(jsontext.NewEncoder(out, jsontext.WithIndent("  ")), value, json.Deterministic(true))
	}
	forPeople(out, value)
	return nil
}

// printable escapes what a terminal would obey, since names come from any tenant.
func printable(text string) string {
	var safe strings.Builder
	for _, letter := range text {
		if unicode.IsPrint(letter) {
			safe.WriteRune(letter)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(letter), "'"))
		}
	}
	return safe.String()
}

// node is one line of a tree.
type node struct {
	text     string
	children []node
}

func newNode(status messages.Operating, text, id string) node {
	return node{text: printable(fmt.Sprintf("%s  %s  (%s)", text, status, id))}
}

func (n node) print(out io.Writer, branch, indent string) {
	fmt.Fprintln(out, branch+n.text)
	for i, child := range n.children {
		if i < len(n.children)-1 {
			child.print(out, indent+"├─ ", indent+"│  ")
		} else {
			child.print(out, indent+"└─ ", indent+"   ")
		}
	}
}
