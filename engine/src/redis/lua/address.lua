-- The IP layer. KEYS[1] is the address's window.

local window, used, from = read(KEYS[1], 0)
local admitted = fitting(times, limit - used)
if admitted > 0 then window = charge(KEYS[1], window, used, from, admitted, 0) end
return pack('<I4I4I4', admitted, now, micros) .. window
