package server

// Roles returns the role that each route takes, by method and path.
func Roles() map[string]string {
	roles := map[string]string{}
	for _, r := range routes() {
		roles[r.method+" "+r.path] = string(r.role)
	}
	return roles
}
