package gotemplate

import (
	"context"
	"errors"
	"io"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	maxSize  = 32 << 20
	maxTime  = 10 * time.Second
	maxDepth = 100

	// maxSteps ends an endless loop sooner than maxTime would, and at the same point on every machine.
	maxSteps = 2_000_000
	// maxAllocated limits the total size of function results in one render, because the template may keep all of them.
	maxAllocated = 256 << 20
	// itemSize is the size charged for one item of a list or a map, in addition to its text.
	itemSize = 32
)

var (
	errTooLarge  = errors.New("the result is larger than the limit of 32 MiB")
	errTooSlow   = errors.New("rendering takes longer than the limit of 10 s")
	errTooDeep   = errors.New("a value contains itself, or is nested past the limit of 100 levels")
	errRecursion = errors.New("templates include each other past the limit of 100 levels; look for one that includes itself")
	errEndless   = errors.New("rendering takes more than the limit of 2,000,000 loop turns and calls; look for an endless loop")
	errMemory    = errors.New("the values made while rendering pass the limit of 256 MiB")
)

// budget counts one render's use of each limit.
type budget struct {
	ctx       context.Context
	deadline  time.Time
	steps     int
	allocated int
	depth     int
}

func (b *budget) step() error {
	b.steps++
	if b.steps > maxSteps {
		return errEndless
	}
	if time.Until(b.deadline) < 0 {
		return errTooSlow
	}
	return b.ctx.Err()
}

func (b *budget) enter() error {
	b.depth++
	if b.depth > maxDepth {
		return errRecursion
	}
	return b.step()
}

func (b *budget) spend(size int) error {
	b.allocated += size
	if b.allocated > maxAllocated {
		return errMemory
	}
	return nil
}

// limitedWriter charges what it writes to the budget, and refuses more than maxSize.
type limitedWriter struct {
	budget  *budget
	to      io.Writer
	written int
}

func (w *limitedWriter) Write(p []byte) (int, error) {
	w.written += len(p)
	if w.written > maxSize {
		return 0, errTooLarge
	}
	if err := w.budget.spend(len(p)); err != nil {
		return 0, err
	}
	return w.to.Write(p)
}

// measure returns the approximate printed size of a value. It refuses a value that is too large or contains itself.
func measure(value any) (size int, err error) {
	err = walk(reflect.ValueOf(value), 0, func(text string) error {
		size += itemSize + len(text)
		if size > maxSize {
			return errTooLarge
		}
		return nil
	})
	return size, err
}

// walk calls visit for a value and for every key and value in it. It passes the text of a string, and "" for the rest.
func walk(v reflect.Value, depth int, visit func(text string) error) error {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	switch {
	case depth > maxDepth:
		return errTooDeep
	case v.Kind() == reflect.String:
		return visit(v.String())
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		return visit(string(v.Bytes()))
	}
	err := visit("")
	inside := func(child reflect.Value) {
		if err == nil {
			err = walk(child, depth+1, visit)
		}
	}
	switch v.Kind() {
	case reflect.Pointer:
		inside(v.Elem())
	case reflect.Slice, reflect.Array:
		for i := 0; i < v.Len() && err == nil; i++ {
			inside(v.Index(i))
		}
	case reflect.Map:
		for entry := v.MapRange(); err == nil && entry.Next(); {
			inside(entry.Key())
			inside(entry.Value())
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				inside(value)
			}
		}
	}
	return err
}

// estimate returns an upper bound on a call's cost, in bytes, before the call is made. It covers the functions that can
// turn small arguments into a huge result or a long computation. The bound is a float so that products cannot overflow.
// The name must not have the prefix "must".
func estimate(name string, args []any) float64 {
	number := func(i int) float64 { n, _ := args[i].(int); return float64(n) }
	text := func(i int) string { s, _ := args[i].(string); return s }
	length := func(i int) float64 { return float64(len(text(i))) }
	count := func(i int, part string) float64 { return float64(strings.Count(text(i), part)) }

	switch name {
	case "repeat":
		return number(0) * length(1)
	case "indent", "nindent":
		return number(0) * (count(1, "\n") + 1)
	case "until":
		return math.Abs(number(0)) * itemSize
	case "untilStep":
		return sequenceSize(number(0), number(1), number(2))
	case "seq":
		switch len(args) {
		case 1:
			return sequenceSize(1, number(0), 1)
		case 2:
			return sequenceSize(number(0), number(1), 1)
		case 3:
			return sequenceSize(number(0), number(2), number(1))
		}
	case "replace":
		return count(2, text(0)) * length(1)
	case "wrapWith":
		return length(2) / max(number(0), 1) * length(1)
	case "join":
		return items(args[1]) * length(0)
	case "split", "splitList":
		return count(1, text(0)) * itemSize
	case "splitn":
		return count(2, text(0)) * itemSize
	case "chunk":
		return number(0) * itemSize
	case "uniq":
		return items(args[0]) * items(args[0]) / 2
	case "without":
		return items(args[0]) * float64(len(args))
	case "trimAll", "trimall":
		return length(0) * length(1) / 64
	case "fromJson", "fromJsonArray":
		return (count(0, ",") + count(0, "{") + count(0, "[")) * itemSize
	case "regexMatch", "regexFind":
		return length(0) * length(1) / 4
	case "regexFindAll", "regexSplit":
		return max(length(0)*length(1)/4, matches(text(0), text(1))*itemSize)
	case "regexReplaceAll", "regexReplaceAllLiteral":
		return max(length(0)*length(1)/4, matches(text(0), text(1))*length(2)+count(2, "$")*length(1))
	case "printf":
		return formattedSize(text(0), args[1:])
	}
	return 0
}

func sequenceSize(from, to, step float64) float64 {
	// Near the limits of int, sprig's counter overflows and never stops.
	if max(math.Abs(from), math.Abs(to), math.Abs(step)) > 1<<53 {
		return math.Inf(1)
	}
	return math.Abs(to-from) / max(math.Abs(step), 1) * itemSize
}

func items(list any) float64 {
	if v := reflect.ValueOf(list); v.Kind() == reflect.Slice {
		return float64(v.Len())
	}
	return 0
}

func matches(pattern, text string) float64 {
	re, err := regexp.Compile(pattern)
	if err != nil || len(pattern)*len(text)/4 > maxSize {
		return 0
	}
	return float64(len(re.FindAllStringIndex(text, maxSize/itemSize+1)))
}

var (
	formatVerb  = regexp.MustCompile(`%[-+# 0-9.*\[\]]*`)
	formatWidth = regexp.MustCompile(`[0-9]+|\*`)
)

// formattedSize estimates printf's result. A width pads every item of a list, and an indexed argument can be repeated.
func formattedSize(format string, args []any) (size float64) {
	var largest, star float64
	values := 1.0
	for _, arg := range args {
		n, _ := measure(arg)
		largest = max(largest, float64(n))
		if v := reflect.ValueOf(arg); v.CanInt() {
			star = max(star, math.Abs(float64(v.Int())))
		} else if v.CanUint() {
			star = max(star, float64(v.Uint()))
		} else if v.Kind() != reflect.String {
			values = max(values, float64(n/itemSize))
		}
	}
	for _, verb := range formatVerb.FindAllString(format, maxSize/itemSize) {
		size += itemSize
		if strings.Contains(verb, "[") {
			size += largest
		}
		for _, width := range formatWidth.FindAllString(verb, -1) {
			n, _ := strconv.ParseFloat(width, 64)
			if width == "*" {
				n = star
			}
			size += n * values
		}
	}
	return size
}
