"""What an agent reaches, or tries to, apart from the proxy.

watch        all of the below, for one agent
interceptor  answers the preloaded library's `messages`, as its `policy` says
redirects    takes the connections that it has turned: HTTP (`sniffing`) goes to the proxy, and the rest passes
names        answers a resolver that speaks DNS itself, where there is no namespace
taps         sees what is tried inside the seal's namespace, by any program
own_servers  lets through what the agent sends its own servers by way of the proxy
static_programs, mcp_servers  notice the programs whose traffic is not recorded, from `proc` and `binaries`
attempts     the record of all that
delivery     for `attach`: takes HTTP to a `remote` proxy, or round it
"""
