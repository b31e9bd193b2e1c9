package rancherhost

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/rancher/kontainer-engine/types"
)

// Config is a cluster's genericEngineConfig.
type Config map[string]any

// schemaOf names the flags as Rancher does, and refuses those that make Rancher fail or panic.
func schemaOf(flags *types.DriverFlags) (map[string]*types.Flag, error) {
	schema := map[string]*types.Flag{}
	for name, flag := range flags.Options {
		words := strings.Split(name, "-")
		for i, word := range words[1:] {
			if word == "" {
				return nil, fmt.Errorf("the hyphens in flag %q make Rancher panic", name)
			}
			words[i+1] = strings.ToUpper(word[:1]) + word[1:]
		}
		switch flag.Type {
		case types.StringType, types.IntType, types.IntPointerType, types.BoolType, types.BoolPointerType:
		case types.StringSliceType:
			if flag.Default != nil && flag.Default.DefaultStringSlice == nil {
				return nil, fmt.Errorf("the default of flag %q makes Rancher panic", name)
			}
		default:
			return nil, fmt.Errorf("flag %q has the unknown type %q", name, flag.Type)
		}
		schema[strings.Join(words, "")] = flag
	}
	return schema, nil
}

// throughAPI does what /v3 does to a config: it drops undeclared keys, converts and trims, and on create adds defaults.
func (h *Host) throughAPI(config Config, creating bool) Config {
	stored, config := Config{}, asJSON(config)
	if name, given := config["driverName"]; given {
		stored["driverName"] = name
	}
	for name, flag := range h.Flags {
		value, given := config[name]
		switch {
		case creating && (!given || value == ""):
			stored[name] = defaultOf(flag)
		case given:
			stored[name] = convert(flag, value)
		}
	}
	return stored
}

func defaultOf(flag *types.Flag) any {
	switch flag.Type {
	case types.StringType:
		return cmp.Or(flag.Default.GetDefaultString(), flag.Value)
	case types.IntType, types.IntPointerType:
		return flag.Default.GetDefaultInt()
	case types.StringSliceType:
		return flag.Default.GetDefaultStringSlice().GetValue()
	}
	return flag.Default.GetDefaultBool()
}

func convert(flag *types.Flag, value any) any {
	if value == nil {
		return nil
	}
	text := strings.TrimSpace(fmt.Sprint(value))
	switch flag.Type {
	case types.StringType:
		return text
	case types.IntType, types.IntPointerType:
		if number, err := strconv.ParseInt(text, 10, 64); err == nil {
			return number
		}
	}
	return value
}

// asJSON gives a config the types that it has after storage, where every number is a float64.
func asJSON(config Config) Config {
	data, err := json.Marshal(config)
	stored := Config{}
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if err != nil {
		panic(fmt.Sprintf("the test's config is not JSON: %v", err))
	}
	return stored
}

// Options returns what a driver gets for a stored config. As in Rancher, nested maps are flattened, numbers are
// truncated to integers, and lists keep only their strings.
func Options(id, displayName string, config Config) *types.DriverOptions {
	options := &types.DriverOptions{
		BoolOptions: map[string]bool{}, StringOptions: map[string]string{},
		IntOptions: map[string]int64{}, StringSliceOptions: map[string]*types.StringSlice{},
	}
	addOptions(options, asJSON(config))
	options.StringOptions["name"], options.StringOptions["displayName"] = id, cmp.Or(displayName, id)
	return options
}

func addOptions(options *types.DriverOptions, config map[string]any) {
	for name, value := range config {
		switch value := value.(type) {
		case string:
			options.StringOptions[name] = value
		case bool:
			options.BoolOptions[name] = value
		case float64:
			options.IntOptions[name] = int64(value)
		case map[string]any:
			addOptions(options, value)
		case []any:
			for _, item := range value {
				if text, ok := item.(string); ok {
					options.StringSliceOptions[name] = &types.StringSlice{Value: append(options.StringSliceOptions[name].GetValue(), text)}
				}
			}
		}
	}
}
