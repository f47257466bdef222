package httpapi

import "net/http"

func (s *server) backupRoutes() map[string]http.HandlerFunc { return nil }
