%% Stands in for epmd in every Erlang VM of a member, so that none runs.
%%
%% A member's node is looked up in members.json, anew for each connection. A command-line tool listens on a port
%% of the kernel's choice and notes it in a file, and the other nodes ask the tool's member for that. In a
%% container it takes one of the member's ports for tools, since the others reach no other.
-module(belay_epmd).

-export([start_link/0, register_node/2, register_node/3, listen_port_please/2,
         address_please/3, port_please/2, port_please/3, names/1, noted_port/1]).

-define(PROTOCOL_VERSION, 6).
-define(TIMEOUT, 5000).

start_link() -> ignore.

%% A tool that loses a race for a port starts over. One that finds none free can still call every node.
listen_port_please(Name, _Host) ->
    Ports = [list_to_integer(Port) || lists:prefix("rabbitmqcli", text(Name)),
                                      "PORT_TOOL_" ++ Rest <- os:getenv(), [_, Port] <- [string:split(Rest, "=")]],
    case lists:search(fun free/1, Ports) of
        {value, Free} -> {ok, Free};
        false -> {ok, 0}
    end.

free(Port) ->
    case gen_tcp:listen(Port, [{reuseaddr, true}]) of
        {ok, Socket} -> gen_tcp:close(Socket) =:= ok;
        {error, _} -> false
    end.

register_node(Name, Port, _Driver) -> register_node(Name, Port).

%% Tools draw their names from few, and draw again if one is taken. -1 has the VM choose its creation number.
register_node(Name, Port) ->
    case taken(noted_port(Name), Port) of
        true ->
            {error, already_registered};
        false ->
            ok = file:write_file(note(Name), integer_to_list(Port)),
            {ok, -1}
    end.

taken({ok, Noted}, Own) when Noted =/= Own ->
    {ok, IP} = application:get_env(kernel, inet_dist_use_interface),
    case gen_tcp:connect(IP, Noted, [], ?TIMEOUT) of
        {ok, Socket} -> gen_tcp:close(Socket) =:= ok;
        {error, _} -> false
    end;
taken(_Noted, _Own) ->
    false.

address_please(Name, Host, _Family) ->
    case locate(text(Name), text(Host)) of
        {ok, IP, Port} -> {ok, IP, Port, ?PROTOCOL_VERSION};
        error -> {error, nxdomain}
    end.

port_please(Name, Host, _Timeout) -> port_please(Name, Host).

port_please(Name, Host) ->
    case locate(text(Name), text(Host)) of
        {ok, _IP, Port} -> {port, Port, ?PROTOCOL_VERSION};
        error -> noport
    end.

%% An error would have RabbitMQ start an epmd.
names(Host) ->
    {ok, [{"rabbit", Port} || {ok, _IP, Port} <- [member(text(Host))]]}.

locate("rabbit", Host) ->
    member(Host);
locate(Tool, Host) ->
    case {member(Host), catch tool_port(Tool, Host)} of
        {{ok, IP, _}, {ok, Port}} -> {ok, IP, Port};
        _ -> error
    end.

tool_port(Tool, Host) ->
    case host(os:getenv("BELAY_ADDRESS")) of
        Host -> noted_port(Tool);
        _ -> erpc:call(list_to_atom("rabbit@" ++ Host), ?MODULE, noted_port, [Tool], ?TIMEOUT)
    end.

noted_port(Name) ->
    try
        {ok, Digits} = file:read_file(note(Name)),
        {ok, binary_to_integer(Digits)}
    catch error:_ -> error
    end.

note(Name) -> filename:join([filename:dirname(code:which(?MODULE)), "ports", text(Name)]).

member(Host) ->
    try
        {ok, Text} = file:read_file(filename:join(os:getenv("BELAY_FILES"), "members.json")),
        #{<<"members">> := Members} = decode(Text),
        [#{<<"ip">> := Written, <<"extra_ports">> := #{<<"distribution">> := Port}}] =
            [Member || #{<<"address">> := Address} = Member <- Members, host(Address) =:= Host],
        {ok, IP} = inet:parse_address(text(Written)),
        {ok, IP, Port}
    catch error:_ -> error
    end.

%% Erlang has had json since OTP 27. Before that, RabbitMQ's own library does it.
decode(Text) ->
    try json:decode(Text)
    catch error:undef -> element(2, thoas:decode(Text))
    end.

host(Address) -> hd(string:split(text(Address), ":")).

text(Value) when is_atom(Value) -> atom_to_list(Value);
text(Value) when is_binary(Value) -> binary_to_list(Value);
text(Value) -> Value.
