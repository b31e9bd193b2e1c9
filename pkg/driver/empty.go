package driver

// When a server-side apply sends as empty a map whose keys the same manager set before, the server makes it null. A
// typed field then refuses the record, and within values the null would replace the platform's default.

// dropEmptyParts removes from a record's manifest the maps that mean the same when they are absent.
func dropEmptyParts(record map[string]any) {
	spec := mapAt(record, "spec")
	platform := mapAt(spec, "platform")
	overrides := mapAt(platform, "overrides")
	for step := range overrides {
		dropIfEmpty(mapAt(overrides, step), "values")
		dropIfEmpty(overrides, step)
	}
	dropIfEmpty(platform, "overrides")
	dropIfEmpty(platform, "values")
	dropIfEmpty(spec, "controlPlane")
}

// dropEmptyMaps removes every map that holds nothing but empty maps.
func dropEmptyMaps(m map[string]any) {
	for key := range m {
		dropEmptyMaps(mapAt(m, key))
		dropIfEmpty(m, key)
	}
}

// restoreEmptyMaps puts back in merged each empty map of sent that became null, and reports whether there was one.
func restoreEmptyMaps(sent, merged map[string]any) (found bool) {
	for key, value := range merged {
		switch given := mapAt(sent, key); {
		case given == nil:
		case value == nil && len(given) == 0:
			merged[key], found = map[string]any{}, true
		default:
			found = restoreEmptyMaps(given, mapAt(merged, key)) || found
		}
	}
	return found
}

func dropIfEmpty(m map[string]any, key string) {
	if child := mapAt(m, key); child != nil && len(child) == 0 {
		delete(m, key)
	}
}

func mapAt(m map[string]any, key string) map[string]any {
	child, _ := m[key].(map[string]any)
	return child
}
