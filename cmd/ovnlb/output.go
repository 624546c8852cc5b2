package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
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

func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}

// counted puts a number before a noun, in the singular or the plural.
func counted[N int | uint64](number N, noun string) string {
	if number != 1 {
		noun += "s"
	}
	return fmt.Sprint(number, " ", noun)
}
