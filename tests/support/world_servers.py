"""The servers in one namespace of `world`. It obeys lines on standard input, and ends with it."""

import contextlib
import socket
import sys
import threading

import dns.message
import dns.rcode
import dns.rrset

names = dict(argument.split("=") for argument in sys.argv[1:])
asked = []


def in_background(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


def echo(connection):
    with connection, contextlib.suppress(OSError):
        while data := connection.recv(65536):
            connection.sendall(data)


def serve_tcp(listener):
    while True:
        in_background(echo, listener.accept()[0])


def serve_udp(server, answer):
    while True:
        data, sender = server.recvfrom(4096)
        server.sendto(answer(data), sender)


def resolve(data):
    reply = dns.message.make_response(query := dns.message.from_wire(data))
    (question,) = query.question
    asked.append(name := question.name.to_text(omit_final_dot=True))
    if name not in names:
        reply.set_rcode(dns.rcode.NXDOMAIN)
    elif question.rdtype == dns.rdatatype.A:
        reply.answer.append(dns.rrset.from_text(question.name, 60, "IN", "A", names[name]))
    return reply.to_wire()


def udp_socket(address, port):
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind((address, port))
    return server


# A web server can take port 80 of one address over.
for port in (80, 81):
    in_background(
        serve_tcp,
        socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True, reuse_port=True),
    )
in_background(serve_udp, udp_socket("0.0.0.0", 80), bytes)
print("ready", flush=True)

for options, *arguments in map(str.split, sys.stdin):
    if options == "serve-names":
        in_background(serve_udp, udp_socket(arguments[0], 53), resolve)
    elif options == "add-names":
        names.update(argument.split("=") for argument in arguments)
    print(*asked, flush=True)
