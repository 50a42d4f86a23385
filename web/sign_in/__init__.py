"""People sign in with a JWT, which a proxy sends or OpenID Connect fetches. One check serves both."""
