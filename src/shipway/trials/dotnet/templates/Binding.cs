// Binds every P/Invoke of the assemblies that the arguments name, without calling any.
// The first argument is a file, to which one line of JSON is added for each.
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text.Json;

const BindingFlags Every = BindingFlags.Public | BindingFlags.NonPublic | BindingFlags.Static | BindingFlags.DeclaredOnly;
using var results = new StreamWriter(args[0]) { AutoFlush = true };
foreach (var name in args[1..])
{
    var assembly = Assembly.Load(new AssemblyName { Name = name });
    Attempt(() => RuntimeHelpers.RunModuleConstructor(assembly.ManifestModule.ModuleHandle));
    foreach (var type in TypesOf(assembly))
    {
        var imports = type.GetMethods(Every).Where(m => m.Attributes.HasFlag(MethodAttributes.PinvokeImpl)).ToList();
        // Wrappers install their resolvers in static constructors, often in that of an enclosing class.
        for (var owner = type; imports.Count > 0 && owner != null; owner = owner.DeclaringType)
            Attempt(() => RuntimeHelpers.RunClassConstructor(owner.TypeHandle));
        foreach (var method in imports)
        {
            var import = method.GetCustomAttribute<DllImportAttribute>();
            var error = Attempt(() => Marshal.Prelink(method))?.GetBaseException();
            results.WriteLine(JsonSerializer.Serialize(new
            {
                assembly = name,
                method = $"{type.FullName}.{method.Name}",
                module = import.Value,
                entry_point = import.EntryPoint ?? method.Name,
                error = error?.GetType().Name,
                words = error?.Message,
            }));
        }
    }
}

static Exception Attempt(Action action)
{
    try { action(); return null; }
    catch (Exception error) { return error; }
}

static IEnumerable<Type> TypesOf(Assembly assembly)
{
    try { return assembly.GetTypes(); }
    catch (ReflectionTypeLoadException error) { return error.Types.Where(type => type != null); }
}
