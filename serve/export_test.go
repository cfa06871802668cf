package serve

// RouteNames lists how the paths of the routes start.
func RouteNames() (names []string) {
	for _, route := range routes {
		names = append(names, "/"+route.name)
	}
	return names
}
